#pragma once

// The times of a known transcript's words and phones. Everything here throws nnetkit::Error.

#include "speech/recognizer.h"

namespace nnetkit {

/// A confidence here is a score from 0 to 1: the network's mean belief, over the frames, in the
/// sounds that the transcript has there.
struct AlignedWord : Word {
  std::string typed;  ///< As in the transcript, with its capitals and punctuation.
  /// Named as in phones.txt, without their places; or numbered, if the folder has no names that
  /// fit.
  std::vector<Word> phones;
};

/// Aligns one recording, in time and memory that are in proportion to its length.
class Aligner {
 public:
  /// Capitals and punctuation are ignored where the model's words lack them. A word that the model
  /// lacks is split into its words; if it cannot be, this throws, and names the word.
  Aligner(const SpeechModel &model, std::string_view transcript, float sample_rate);
  Aligner(Aligner &&other) noexcept;
  ~Aligner();

  /// Takes any number of samples.
  void Accept(ConstVectorView samples);
  /// Ends the audio. Throws if it is too short for the transcript.
  std::vector<AlignedWord> Finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace nnetkit
