// The functions of vosk_api.h. Each checks what C hands it, and lets no exception out.

#include <atomic>
#include <cstdio>

#include "bindings/vosk/session.h"
#include "bindings/vosk/vosk_api.h"
#include "matrix/error.h"
#include "matrix/log.h"

using namespace nnetkit;

struct VoskModel : SpeechModel {};
struct VoskSpkModel : SpeakerModel {};
struct VoskRecognizer : vosk::Session {};

namespace {

enum LogLevel { kErrors = -2, kWarnings = -1, kInformation = 0 };

std::atomic<int> log_level = kInformation;

void Report(LogLevel level, std::string_view message) {
  if (level > log_level) return;
  const char *kind = level == kErrors ? "ERROR" : level == kWarnings ? "WARNING" : "LOG";
  std::fprintf(stderr, "%s (nnetkit) %.*s\n", kind, static_cast<int>(message.size()),
               message.data());
}

/// What `work` returns, or else `failure`, after its cause has been reported.
template <class Result>
Result OrElse(Result failure, const auto &work) noexcept {
  try {
    [[maybe_unused]] static const LogHandler kReplaced =
        SetLogHandler([](Severity severity, std::string_view message) {
          Report(severity == Severity::kWarning ? kWarnings : kInformation, message);
        });
    return work();
  } catch (const std::exception &error) {
    Report(kErrors, error.what());
    return failure;
  }
}

template <class Handle>
Handle *OrNull(const auto &make) {
  return OrElse<Handle *>(nullptr, [&] { return new Handle{make()}; });
}

template <class T>
T &NotNull(T *pointer) {
  if (pointer == nullptr) Fail("an argument is NULL");
  return *pointer;
}

template <class T>
std::span<const T> Elements(const T *data, int count) {
  if (count < 0) Fail("the audio's length is {}", count);
  return {count == 0 ? data : &NotNull(data), static_cast<size_t>(count)};
}

void Change(VoskRecognizer *recognizer, const auto &change) {
  OrElse(0, [&] { return change(NotNull(recognizer)), 0; });
}

const char *TextOf(VoskRecognizer *recognizer, const std::string &(vosk::Session::*result)()) {
  return OrElse(R"({"text": ""})", [&] { return (NotNull(recognizer).*result)().c_str(); });
}

std::nullptr_t Unavailable(std::string_view what) {
  Report(kErrors, fmt::format("nnetkit's libvosk has no {}", what));
  return nullptr;
}

}  // namespace

// A host runs its callers on threads of its own, so a recogniser takes no others.
VoskModel *vosk_model_new(const char *folder) {
  return OrNull<VoskModel>([&] { return SpeechModel(&NotNull(folder), {"--num-threads=1"}); });
}
void vosk_model_free(VoskModel *model) { delete model; }
int vosk_model_find_word(VoskModel *model, const char *word) {
  return OrElse(-1, [&] { return NotNull(model).FindWord(&NotNull(word)); });
}

VoskSpkModel *vosk_spk_model_new(const char *folder) {
  return OrNull<VoskSpkModel>([&] { return SpeakerModel(&NotNull(folder)); });
}
void vosk_spk_model_free(VoskSpkModel *model) { delete model; }

VoskRecognizer *vosk_recognizer_new(VoskModel *model, float sample_rate) {
  return OrNull<VoskRecognizer>([&] { return vosk::Session(NotNull(model), sample_rate); });
}
VoskRecognizer *vosk_recognizer_new_spk(VoskModel *model, float sample_rate,
                                        VoskSpkModel *speakers) {
  return OrNull<VoskRecognizer>([&] {
    vosk::Session session(NotNull(model), sample_rate);
    session.SetSpeakerModel(NotNull(speakers));
    return session;
  });
}
// As in Vosk, a grammar that cannot be used is reported, and the recogniser does without it.
VoskRecognizer *vosk_recognizer_new_grm(VoskModel *model, float sample_rate, const char *grammar) {
  VoskRecognizer *recognizer = vosk_recognizer_new(model, sample_rate);
  if (recognizer != nullptr) vosk_recognizer_set_grm(recognizer, grammar);
  return recognizer;
}
void vosk_recognizer_free(VoskRecognizer *recognizer) { delete recognizer; }

void vosk_recognizer_set_spk_model(VoskRecognizer *recognizer, VoskSpkModel *speakers) {
  Change(recognizer, [&](vosk::Session &session) { session.SetSpeakerModel(NotNull(speakers)); });
}
void vosk_recognizer_set_grm(VoskRecognizer *recognizer, const char *grammar) {
  Change(recognizer, [&](vosk::Session &session) { session.SetGrammar(&NotNull(grammar)); });
}
void vosk_recognizer_set_max_alternatives(VoskRecognizer *recognizer, int count) {
  Change(recognizer, [&](vosk::Session &session) { session.SetAlternatives(count); });
}
void vosk_recognizer_set_words(VoskRecognizer *recognizer, int enabled) {
  Change(recognizer, [&](vosk::Session &session) { session.with_words = enabled != 0; });
}
void vosk_recognizer_set_partial_words(VoskRecognizer *recognizer, int enabled) {
  Change(recognizer, [&](vosk::Session &session) { session.with_partial_words = enabled != 0; });
}
void vosk_recognizer_set_nlsml(VoskRecognizer *recognizer, int enabled) {
  Change(recognizer, [&](vosk::Session &session) { session.nlsml = enabled != 0; });
}
void vosk_recognizer_set_endpointer_mode(VoskRecognizer *recognizer, VoskEndpointerMode mode) {
  constexpr std::array kFactors = {1.0f, 0.75f, 1.5f, 4.0f};
  Change(recognizer, [&](vosk::Session &session) {
    if (static_cast<size_t>(mode) >= kFactors.size())
      Fail("there is no endpointer mode {}", static_cast<int>(mode));
    session.ScaleEndpointDelays(kFactors[mode]);
  });
}
void vosk_recognizer_set_endpointer_delays(VoskRecognizer *recognizer, float before, float after,
                                           float longest) {
  Change(recognizer,
         [&](vosk::Session &session) { session.SetEndpointDelays(before, after, longest); });
}

int vosk_recognizer_accept_waveform(VoskRecognizer *recognizer, const char *data, int num_bytes) {
  return OrElse(-1, [&] {
    const std::span bytes = Elements(data, num_bytes);
    return NotNull(recognizer).AcceptBytes({bytes.data(), bytes.size()});
  });
}
int vosk_recognizer_accept_waveform_s(VoskRecognizer *recognizer, const short *data, int count) {
  return OrElse(-1, [&] {
    const std::span samples = Elements(data, count);
    return NotNull(recognizer).Accept(Vector(samples.begin(), samples.end()));
  });
}
int vosk_recognizer_accept_waveform_f(VoskRecognizer *recognizer, const float *data, int count) {
  return OrElse(-1, [&] { return NotNull(recognizer).Accept(Elements(data, count)); });
}

const char *vosk_recognizer_result(VoskRecognizer *recognizer) {
  return TextOf(recognizer, &vosk::Session::Result);
}
const char *vosk_recognizer_partial_result(VoskRecognizer *recognizer) {
  return TextOf(recognizer, &vosk::Session::PartialResult);
}
const char *vosk_recognizer_final_result(VoskRecognizer *recognizer) {
  return TextOf(recognizer, &vosk::Session::FinalResult);
}
void vosk_recognizer_reset(VoskRecognizer *recognizer) {
  Change(recognizer, [](vosk::Session &session) { session.Reset(); });
}

void vosk_set_log_level(int level) { log_level = level; }
void vosk_gpu_init() {}
void vosk_gpu_thread_init() {}

VoskBatchModel *vosk_batch_model_new(const char *) { return Unavailable("batch model"); }
void vosk_batch_model_free(VoskBatchModel *) {}
void vosk_batch_model_wait(VoskBatchModel *) {}
VoskBatchRecognizer *vosk_batch_recognizer_new(VoskBatchModel *, float) {
  return Unavailable("batch recogniser");
}
void vosk_batch_recognizer_free(VoskBatchRecognizer *) {}
void vosk_batch_recognizer_accept_waveform(VoskBatchRecognizer *, const char *, int) {}
void vosk_batch_recognizer_set_nlsml(VoskBatchRecognizer *, int) {}
void vosk_batch_recognizer_finish_stream(VoskBatchRecognizer *) {}
const char *vosk_batch_recognizer_front_result(VoskBatchRecognizer *) { return ""; }
void vosk_batch_recognizer_pop(VoskBatchRecognizer *) {}
int vosk_batch_recognizer_get_pending_chunks(VoskBatchRecognizer *) { return 0; }
VoskTextProcessor *vosk_text_processor_new(const char *, const char *) {
  return Unavailable("text processor");
}
void vosk_text_processor_free(VoskTextProcessor *) {}
char *vosk_text_processor_itn(VoskTextProcessor *, const char *) {
  return Unavailable("text processor");
}
