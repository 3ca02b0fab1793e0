// The targets of a speech model's files. Each takes the place of one file of the toy model, whose
// other files are as they should be.

#include <fstream>
#include <sstream>

#include "matrix/io/token-stream.h"
#include "speech/decode/recordings.h"
#include "speech/graph/fst-language-model.h"
#include "speech/graph/ngram-model.h"
#include "speech/ivector/online-ivectors.h"
#include "speech/lexicon/extra-words.h"
#include "speech/lexicon/lexicon-files.h"
#include "speech/lexicon/phone-loop.h"
#include "speech/search/rescorer.h"
#include "speech/search/search.h"
#include "speech/search/timed-words.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/targets.h"

namespace nnetkit::fuzz {
namespace {

enum ToyFile : char {
  kLexicon,
  kNgrams,
  kPlainModel,
  kWholeGraph,
  kConstArpa,
  kWordList,
  kTree,
  kExtraWords,
  kGmm,
  kSubspaces,
  kAudioPipe
};

/// The fuzzers run in the top folder of the sources.
const std::string &Toy(const std::string &name) {
  static std::map<std::string, std::string> files;
  if (!files.contains(name))
    files[name] = (std::ostringstream() << std::ifstream("tests/speech/" + name).rdbuf()).str();
  return files[name];
}

/// The toy's phones: silence, and then each sound's four forms.
Phones ToyPhones() {
  using enum PhonePosition;
  Phones phones = {{}, {kNonword, true}};
  for (int32 sound = 0; sound < 6; ++sound)
    phones.insert(phones.end(), {{kBegin}, {kEnd}, {kInternal}, {kSingleton}});
  return phones;
}

Transitions ToyTransitions() {
  Transitions transitions(1);
  for (int32 phone = 1; phone < std::ssize(ToyPhones()); ++phone) {
    for (const bool loop : {true, false})
      transitions.push_back({std::max(phone - 2, 0) / 4, phone, 0, phone, loop});
  }
  return transitions;
}

std::shared_ptr<const LanguageModel> ReadLanguageModel(const std::string &bytes) {
  const MappedFile file("G", bytes);
  ByteReader reader(file);
  const FstHeader header(reader);
  if (!header.output_symbols.empty()) WordTable(file, header.output_symbols).Find("go");
  if (header.type == "ngram") return std::make_shared<NgramModel>(file, reader);
  return std::make_shared<FstLanguageModel>(Transducer(file, header, reader));
}

void SearchAndRescore(const SearchGraph &graph, const Transitions &transitions,
                      const LanguageModel &old_model, const std::string &carpa) {
  Matrix scores(12, 6);
  for (int32 t = 0; t < scores.NumRows(); ++t) scores(t, t * 7 / 3 % 6) = 3;
  Search search(graph, transitions, {.max_active = 200, .min_active = 0});
  search.Advance(scores);
  const ConstArpa new_model(MappedFile("G.carpa", carpa));
  Rescorer rescorer(old_model, new_model, 1);
  for (const Lattice &path : BestSentences(Rescore(search.GetLattice(true), rescorer, 6), 2))
    BestWords(path, ToyPhones());
}

void TryLookahead(const Transducer &graph) {
  const std::optional<PhoneLoop> loop = PhoneLoop::Of(graph, ToyTransitions(), ToyPhones());
  if (loop) loop->LookAhead(Matrix(5, 6), 3);
}

void TryGraphs(ToyFile choice, const std::string &bytes) {
  const auto file = [&](ToyFile which, const std::string &name) {
    return choice == which ? bytes : Toy(name);
  };
  const auto old_model = ReadLanguageModel(file(kPlainModel, "toy-parts/G.fst"));
  const std::string carpa = file(kConstArpa, "toy-parts/G.carpa");
  Transitions transitions = ToyTransitions();
  if (choice == kWholeGraph || choice == kConstArpa) {
    const MappedFile whole("HCLG", file(kWholeGraph, "toy-parts/HCLG.fst"));
    ByteReader reader(whole);
    const FstHeader header(reader);
    Transducer graph(whole, header, reader);
    TryLookahead(graph);
    return SearchAndRescore(StaticGraph(std::move(graph)), transitions, *old_model, carpa);
  }
  const auto lexicon =
      std::make_shared<Lexicon>(MappedFile("HCLr", file(kLexicon, "toy/graph/HCLr.fst")));
  lexicon->disambiguation_ids = {static_cast<int32>(transitions.size())};
  auto model =
      choice == kPlainModel ? old_model : ReadLanguageModel(file(kNgrams, "toy/graph/Gr.fst"));

  TryLookahead(lexicon->graph.Fst());
  const Phones phones = ToyPhones();
  const LexiconSurvey survey = SurveyLexicon(*lexicon, transitions, phones);
  std::vector<ExtraWord> words;
  Sandbox::AddFile("words", choice == kExtraWords ? bytes : "a = /6 10/");
  const auto pronounce = [&](std::string_view word) {
    return WalkPronunciations(*lexicon, survey, transitions, phones,
                              static_cast<int32>(word.size()));
  };
  pronounce("go");
  ReadExtraWords("words", pronounce, phones, {}, words);
  const int32 first_label = lexicon->graph.LabelLimit();
  lexicon->extension =
      ExtendLexicon(words, first_label, lexicon->graph.Fst().NumStates(), survey,
                    PhoneContexts(transitions, phones, survey.contexts), phones, transitions);
  if (words.empty()) lexicon->extension = {};
  model = WithExtraWords(model, words, first_label, 0.1f);
  SearchAndRescore(ComposedGraph(lexicon, model, false), transitions, *old_model, carpa);
}

void TryExtractor(ToyFile choice, const std::string &bytes) {
  for (const std::string name :
       {"final.mat", "global_cmvn.stats", "splice.conf", "final.dubm", "final.ie"}) {
    const bool replaced = name == (choice == kGmm ? "final.dubm" : "final.ie");
    Sandbox::AddFile(name, replaced ? bytes : Toy("toy/ivector/" + name));
  }
  SpeakerMemory memory;
  ExtractIvectors(IvectorExtractor({"final.mat", "global_cmvn.stats", "", "splice.conf",
                                    "final.dubm", "final.ie"}),
                  Matrix(5, 20), 2, {}, memory);
}

}  // namespace

/// The first byte chooses the file.
void FuzzSpeech(const std::string &input) {
  if (input.empty()) return;
  const auto choice = static_cast<ToyFile>(static_cast<uint8>(input[0]) % (kAudioPipe + 1));
  const std::string bytes = input.substr(1);
  Input stream = Input::FromBytes(bytes);
  if (choice == kWordList) {
    WordTable(MappedFile("words.txt", bytes)).Find("go");
    Sandbox::AddFile("lexicon", bytes);
    ReadAlignLexicon("lexicon", ToyPhones());
  } else if (choice == kTree) {
    TokenReader reader(stream);
    PhoneContexts(ToyTransitions(), ToyPhones(), Tree(reader)).Forward(1, 6, 11);
  } else if (choice == kAudioPipe) {
    ReadAudio(stream, {}, [](const AudioBlock &) {});
  } else if (choice == kGmm || choice == kSubspaces) {
    TryExtractor(choice, bytes);
  } else {
    TryGraphs(choice, bytes);
  }
}

Seeds SpeechSeeds() {
  using namespace std::string_literals;
  Seeds seeds = {Toy("toy/graph/HCLr.fst"),
                 Toy("toy/graph/Gr.fst"),
                 Toy("toy-parts/G.fst"),
                 Toy("toy-parts/HCLG.fst"),
                 Toy("toy-parts/G.carpa"),
                 Toy("toy-parts/words.txt"),
                 Toy("toy-parts/tree"),
                 "a = /6 10 14/\nb = go red\nc = /6/\n",
                 Toy("toy/ivector/final.dubm"),
                 Toy("toy/ivector/final.ie"),
                 "RIFF\0\0\0\0WAVEfmt \20\0\0\0\1\0\1\0@\37\0\0\200>\0\0\2\0\20\0data\0\0\0\0"s +
                     std::string(20, '\1')};
  for (char choice = 0; std::string & seed : seeds) seed.insert(seed.begin(), choice++);
  return seeds;
}

}  // namespace nnetkit::fuzz
