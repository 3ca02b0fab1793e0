#pragma once

// A Recognizer behind Vosk's protocol, in which the caller asks for a result, or does not, after it
// is told of an endpoint. The recogniser always ends the utterance there, and its result waits.

#include <span>

#include "speech/recognizer.h"

namespace nnetkit::vosk {

class Session {
 public:
  Session(const SpeechModel &model, float sample_rate);

  void SetGrammar(std::string_view json);
  void SetSpeakerModel(const SpeakerModel &model) { recognizer_.SetSpeakerModel(model); }
  void SetAlternatives(int32 count);
  /// Of the rules for silence after speech.
  void ScaleEndpointDelays(float factor);
  void SetEndpointDelays(float before, float after, float longest);

  /// True if an utterance has ended, and the next has no words yet.
  bool Accept(ConstVectorView samples);
  /// Little-endian 16-bit samples. A byte that is left over waits for the next call.
  bool AcceptBytes(std::string_view bytes);

  const std::string &Result();
  const std::string &PartialResult();
  const std::string &FinalResult();
  void Reset();
  /// What the three calls above give when there is no utterance.
  const std::string &NoResult();

  bool with_words = false;
  bool with_partial_words = false;
  bool nlsml = false;

 private:
  /// Joins a later utterance to those that wait.
  void Keep(Recognition later);
  const std::string &TakeWaiting();
  const std::string &Format(const Recognition &result);

  SpeechModel model_;
  Recognizer recognizer_;
  EndpointRules model_rules_;
  int32 num_alternatives_ = 0;
  std::optional<Recognition> waiting_;
  bool running_ = false;      ///< Audio has come since the last result.
  bool at_endpoint_ = false;  ///< What the last Accept returned.
  bool has_audio_ = false;    ///< Since the last final result.
  std::string odd_byte_;
  std::string text_;
};

}  // namespace nnetkit::vosk
