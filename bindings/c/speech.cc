// Speech models, recognisers, aligners and audio files, for C.

#include "bindings/c/boundary.h"
#include "speech/decode/recordings.h"
#include "speech/model/options.h"
#include "speech/text/result-writer.h"

using namespace nnetkit;
using namespace nnetkit::capi;

struct nnetkit_speech_model {
  SpeechModel model;
};

struct nnetkit_recognizer {
  Recognizer recognizer;
  std::string json;
};

struct nnetkit_aligner {
  Aligner aligner;
  std::string json;
};

namespace {

ResultWriter JsonWriter() { return {{.format = ResultFormat::kJson, .phones = true}, ""}; }

void HandOutJson(nnetkit_recognizer &from, const std::vector<Recognition> &results,
                 const char **json) {
  ResultWriter writer = JsonWriter();
  from.json.clear();
  for (const Recognition &result : results) from.json += writer.Add(result);
  Deref(json) = from.json.append(writer.Finish()).c_str();
}

void PassBlocks(Input input, const char *const *words, nnetkit_audio_user use, void *context) {
  AudioOptions options;
  Flags flags(words);
  options.Register(flags);
  flags.Parse();
  InContext(input.Name(), [&] {
    ReadAudio(input, options, [&](const AudioBlock &block) {
      if (Deref(use)(context, block.rate, block.samples.data(), block.samples.size()) != 0)
        Fail("the reading was stopped");
    });
  });
  input.Close();
}

}  // namespace

nnetkit_status nnetkit_audio_read(const char *rxfilename, const char *const *flags,
                                  nnetkit_audio_user use, void *context) {
  return Status([&] { PassBlocks(Input(Text(rxfilename)), flags, use, context); });
}

nnetkit_status nnetkit_audio_from_bytes(const void *bytes, size_t size, const char *const *flags,
                                        nnetkit_audio_user use, void *context) {
  return Status([&] {
    const std::span all = List(static_cast<const char *>(bytes), size);
    PassBlocks(Input::FromBytes({all.begin(), all.end()}), flags, use, context);
  });
}

nnetkit_status nnetkit_speech_model_read(const char *folder, const char *const *flags,
                                         nnetkit_speech_model **model) {
  return Status([&] { New(model, SpeechModel(Text(folder), Flags(flags).Words())); });
}

void nnetkit_speech_model_free(nnetkit_speech_model *model) { delete model; }

nnetkit_status nnetkit_speech_model_rate(const nnetkit_speech_model *model, float *rate) {
  return Status([&] { Deref(rate) = Deref(model).model.SampleRate(); });
}

nnetkit_status nnetkit_speech_model_input(const nnetkit_speech_model *model, const float *samples,
                                          size_t count, float rate, int32_t ivector_period,
                                          nnetkit_matrix *results) {
  return Status([&] {
    auto [features, ivectors] =
        Deref(model).model.ComputeInput(List(samples, count), rate, ivector_period);
    HandOut({std::move(features), std::move(ivectors)}, List(results, 2));
  });
}

nnetkit_status nnetkit_recognizer_new(const nnetkit_speech_model *model, float rate,
                                      const char *const *phrases, const char *const *words,
                                      nnetkit_recognizer **result) {
  return Status([&] {
    RecognizerFlags settings;
    Flags flags(words);
    settings.Register(flags);
    flags.Parse();
    Recognizer recognizer(Deref(model).model, rate);
    recognizer.SetAlternatives(settings.alternatives);
    if (phrases != nullptr) {
      std::vector<std::string> all;
      while (*phrases != nullptr) all.emplace_back(*phrases++);
      const Grammar grammar(model->model, all, settings.grammar);
      recognizer.SetGrammar(&grammar);
    } else if (settings.grammar.strict) {
      Fail("--strict-grammar needs a grammar");
    }
    New(result, std::move(recognizer));
  });
}

void nnetkit_recognizer_free(nnetkit_recognizer *recognizer) { delete recognizer; }

nnetkit_status nnetkit_recognizer_accept(nnetkit_recognizer *recognizer, const float *samples,
                                         size_t count, const char **json) {
  return Status([&] {
    HandOutJson(Deref(recognizer), Deref(recognizer).recognizer.Accept(List(samples, count)), json);
  });
}

nnetkit_status nnetkit_recognizer_partial(nnetkit_recognizer *recognizer, const char **json) {
  return Status([&] {
    Recognition partial = {Deref(recognizer).recognizer.Partial(true)};
    if (!partial.words.empty())
      partial.start = partial.words.front().start, partial.end = partial.words.back().end;
    HandOutJson(*recognizer, {partial}, json);
  });
}

nnetkit_status nnetkit_recognizer_finish(nnetkit_recognizer *recognizer, const char **json) {
  return Status(
      [&] { HandOutJson(Deref(recognizer), Deref(recognizer).recognizer.Finish(), json); });
}

nnetkit_status nnetkit_aligner_new(const nnetkit_speech_model *model, const char *transcript,
                                   float rate, nnetkit_aligner **aligner) {
  return Status([&] { New(aligner, Aligner(Deref(model).model, Text(transcript), rate)); });
}

void nnetkit_aligner_free(nnetkit_aligner *aligner) { delete aligner; }

nnetkit_status nnetkit_aligner_accept(nnetkit_aligner *aligner, const float *samples,
                                      size_t count) {
  return Status([&] { Deref(aligner).aligner.Accept(List(samples, count)); });
}

nnetkit_status nnetkit_aligner_finish(nnetkit_aligner *aligner, const char **json) {
  return Status([&] {
    Deref(aligner).json = JsonWriter().Alignment(Deref(aligner).aligner.Finish(), 0);
    Deref(json) = aligner->json.c_str();
  });
}
