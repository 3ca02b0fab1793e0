// Makes the features, graphs and denominator that training needs, and judges what it gives.

#include "speech/fine-tune/fine-tune.h"

#include <atomic>

#include "matrix/error.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "matrix/threads.h"
#include "nnet/chain/ctc.h"
#include "nnet/compute/seeds.h"
#include "nnet/train/graph-loss.h"
#include "speech/fine-tune/folder-draft.h"
#include "speech/fine-tune/perturbation.h"
#include "speech/fine-tune/phone-model.h"
#include "speech/fine-tune/sentences.h"
#include "speech/model/parts.h"
#include "speech/text/transcript.h"

namespace nnetkit {
namespace {

using Sentences = std::vector<SpokenSentence>;

constexpr int32 kIvectorPeriod = 10;

SpeechModel LoadFolder(const std::string &folder, const FineTuneOptions &options) {
  std::vector<std::string> flags = {fmt::format("--num-threads={}", options.num_threads)};
  if (!options.graph.empty()) flags.push_back("--graph=" + options.graph);
  if (!options.extra_words.empty()) flags.push_back("--extra-words=" + options.extra_words);
  return SpeechModel(folder, flags);
}

/// Moves a share of the sentences, evenly spaced, to the result.
Sentences HoldOut(Sentences &sentences, float share) {
  constexpr int64 kEnough = 200;
  if (share == 0) return {};
  const int64 total = std::ssize(sentences);
  if (total < 2) Fail("one sentence is too few to hold any out; give more, or --held-out-share=0");
  const int64 count =
      std::clamp<int64>(std::llround(share * static_cast<double>(total)), 1, kEnough);
  Sentences held_out;
  for (int64 i = count - 1; i >= 0; --i) {
    const auto chosen = sentences.begin() + (2 * i + 1) * total / (2 * count);
    held_out.push_back(std::move(*chosen));
    sentences.erase(chosen);
  }
  return held_out;
}

/// A number for each character of the words, which are UTF-8.
std::vector<int32> Characters(std::string_view text) {
  std::vector<int32> characters;
  for (const unsigned char byte : text) {
    if ((byte & 0xc0) == 0x80 && !characters.empty()) {
      characters.back() = (characters.back() & 0xffffff) << 6 | (byte & 0x3f);
    } else if (!IsSpace(byte)) {
      characters.push_back(byte);
    }
  }
  return characters;
}

std::vector<int32> CharactersSaid(const SpeechModel &model, const SpokenSentence &sentence) {
  const Transcript transcript(model.Parts().language, sentence.text);
  std::string text;
  for (const TranscriptWord &word : transcript.words) text += word.spelling;
  return Characters(text);
}

int32 CountErrors(const SpeechModel &model, const Sentences &sentences) {
  std::atomic<int32> errors = 0;
  ParallelFor(std::ssize(sentences), [&](int64 i) {
    Recognizer recognizer(model, sentences[i].sample_rate);
    std::string heard;
    for (const Recognition &result : recognizer.Accept(sentences[i].samples))
      heard += result.Text();
    for (const Recognition &result : recognizer.Finish()) heard += result.Text();
    errors += EditDistance(CharactersSaid(model, sentences[i]), Characters(heard));
  });
  return errors;
}

/// Without its costs, since the loss gives a numerator those of the denominator.
Fst NumeratorOf(const SearchGraph &graph) {
  const Fst expanded = ExpandGraph(graph);
  std::vector<Fst::Arc> arcs = expanded.Arcs();
  for (Fst::Arc &arc : arcs) arc.cost = 0;
  Vector final_costs = expanded.FinalCosts();
  std::ranges::replace_if(
      final_costs, [](float cost) { return cost != Fst::kNotFinal; }, 0.0f);
  return {expanded.Start(), std::move(final_costs), std::move(arcs)};
}

/// Enough copies of each sentence to make half an hour in all, within limits.
int32 UsualNumCopies(const Sentences &sentences) {
  constexpr double kWantedSeconds = 1800, kFewest = 3, kMost = 15;
  double seconds = 0;
  for (const SpokenSentence &sentence : sentences) seconds += sentence.Seconds();
  return static_cast<int32>(std::clamp(std::ceil(kWantedSeconds / seconds), kFewest, kMost));
}

/// The network's inputs for each sentence's copies in turn.
std::vector<SpeechModel::NetworkInput> ComputeCopies(const SpeechModel &speech,
                                                     const Sentences &sentences, int32 copies,
                                                     int32 seed) {
  std::vector<SpeechModel::NetworkInput> inputs(sentences.size() * copies);
  ParallelFor(std::ssize(inputs), [&](int64 i) {
    const SpokenSentence &sentence = sentences[i / copies];
    const float speed = PerturbedSpeed(static_cast<int32>(i % copies), copies);
    RandomEngine random(MixSeeds(seed, i));
    inputs[i] = InContext(Quoted(sentence.key), [&] {
      return speech.ComputeInput(PerturbChannel(sentence.samples, random),
                                 std::round(speed * sentence.sample_rate), kIvectorPeriod);
    });
  });
  return inputs;
}

/// `name` is for messages.
TrainingRun PrepareTraining(const SpeechModel &speech, const Model &model, const std::string &name,
                            const Sentences &sentences, int32 copies, TrainOptions options) {
  constexpr int64 kPhonesOfLanguage = 100000, kPhonesOfTranscripts = 20000;
  const Language &language = speech.Parts().language;
  RandomEngine random(options.seed);
  PhoneModel phones(language.AllTransitions());
  phones.AddRandomSentences(language.Graph(), kPhonesOfLanguage, random);

  auto inputs = ComputeCopies(speech, sentences, copies, options.seed);
  std::vector<TableEntry<Matrix>> features;
  std::vector<TableEntry<Fst>> numerators;
  const auto ivectors = std::make_shared<std::map<std::string, Matrix>>();
  for (const SpokenSentence &sentence : sentences) {
    const auto graph = language.GraphOf(Transcript(language, sentence.text).Acceptor());
    phones.AddRandomSentences(*graph, kPhonesOfTranscripts / std::ssize(sentences), random);
    const Fst numerator = NumeratorOf(*graph);
    for (int32 copy = 0; copy < copies; ++copy) {
      const std::string key = fmt::format("{}, copy {}", sentence.key, copy + 1);
      SpeechModel::NetworkInput &input = inputs[features.size()];
      features.push_back({key, std::move(input.features)});
      numerators.push_back({key, numerator});
      ivectors->emplace(key, std::move(input.ivectors));
    }
  }

  options.data.corpus = {
      .frame_subsampling_factor = speech.Parts().acoustics.decoding.frame_subsampling_factor,
      .find_ivectors = [ivectors](const std::string &key) { return ivectors->at(key); },
      .online_ivector_period = kIvectorPeriod};
  options.frame_shifts = true;
  if (options.learning_rate == 0) options.learning_rate = FineTuningRate(model.nnet);
  options.final_learning_rate = options.learning_rate / 100;
  const int32 num_pdfs = TransitionModelOf(model, options.data.loss, "fine-tuning").NumPdfs();
  return {options,
          {},
          {{name, std::move(features)},
           NewGraphLoss({name, std::move(numerators)}, language.AllTransitions(),
                        {phones.ToFst(), num_pdfs}, options.data.loss, model)}};
}

}  // namespace

FineTuneOptions::FineTuneOptions() { train.num_epochs = 2; }

void FineTuneOptions::Register(FlagSet &flags) {
  train.RegisterFineTuning(flags);
  audio.Register(flags);
  flags.Flag("num-epochs", train.num_epochs, 1, INT32_MAX, "Passes over all copies of the speech");
  flags.Flag("num-copies", num_copies, 0, 100,
             "Of each sentence, at other speeds and with filters and noise; 0 for 3 to 15, by how "
             "much speech there is");
  flags.Flag("learning-rate", train.learning_rate, 0, 1e20f,
             "The highest rate, as a share of the size of each component's weights; 0 to suit the "
             "model's size");
  flags.Flag("held-out-share", held_out_share, 0, 0.5f,
             "Judge the result on this share of the sentences, 200 at most; 0 to train on all");
  flags.Flag("graph", graph, Role::kText, "The graph's folder, if not the model's own");
  flags.Flag("extra-words", extra_words, Role::kFileIn,
             "Words of the transcripts that the model lacks, as for nnet-recognize");
  flags.Flag("num-threads", num_threads, 0, 4096, "0 for the cores that the process may use");
}

std::string HeldOutErrors::Describe() const {
  if (sentences == 0) return "held out no sentences, so the new model is untested";
  return fmt::format(
      "held out {} sentence{}, of {} characters: {:.1f}% errors before, and {:.1f}% after",
      sentences, sentences == 1 ? "" : "s", characters, 100.0 * before / characters,
      100.0 * after / characters);
}

HeldOutErrors FineTuneFolder(const std::string &folder, const std::string &data,
                             const std::string &new_folder, const FineTuneOptions &options,
                             TrainingListener &listener) {
  constexpr int32 kMostRetreats = 2;
  const ThreadScope threads({.num_threads = options.num_threads});
  const SpeechModel speech = LoadFolder(folder, options);
  const ModelFolder &files = speech.Parts().acoustics.folder;
  FolderDraft draft(files, new_folder);
  Sentences sentences = ReadSentences(speech, data, options.audio);
  const Sentences held_out = HoldOut(sentences, options.held_out_share);
  HeldOutErrors errors = {.sentences = static_cast<int32>(held_out.size()),
                          .before = CountErrors(speech, held_out)};
  for (const SpokenSentence &sentence : held_out)
    errors.characters += static_cast<int32>(CharactersSaid(speech, sentence).size());

  Model model = ReadModel(files.AcousticModel());
  Nnet first = model.nnet.Copy();
  const int32 copies = options.num_copies > 0 ? options.num_copies : UsualNumCopies(sentences);
  Train(model, PrepareTraining(speech, model, data, sentences, copies, options.train), listener);

  // A model that has gone too far may still gain at a part of the way.
  for (int32 retreats = 0;; ++retreats) {
    errors.after = CountErrors(LoadFolder(draft.Write(model), options), held_out);
    if (errors.after <= errors.before) break;
    if (retreats == kMostRetreats)
      Fail("{}; so {} is not written. Check the transcripts", errors.Describe(), new_folder);
    Log("{}; so going halfway back to the first model", errors.Describe());
    AverageParameters(0.5f, first, model.nnet);
  }
  draft.Publish();
  return errors;
}

}  // namespace nnetkit
