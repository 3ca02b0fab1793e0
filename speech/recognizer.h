#pragma once

// From audio to words, with one of Vosk's or Kaldi's model folders. Samples have the range of
// 16-bit integers, and times are in seconds. Everything here throws nnetkit::Error.

#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "matrix/exception.h"
#include "matrix/matrix.h"

namespace nnetkit {

class SearchGraph;
struct SpeechParts;

/// A loaded folder. It never changes: any number of threads may share it, and a copy shares its
/// memory.
class SpeechModel {
 public:
  /// `flags` are those of nnet-recognize that concern the model, such as "--beam=13",
  /// "--precision=int8" or "--extra-words=FILE". They override the folder's model.conf.
  explicit SpeechModel(const std::string &folder, const std::vector<std::string> &flags = {});

  /// That of the features. Audio of any other rate is resampled.
  float SampleRate() const;
  /// The word's id, or -1.
  int32 FindWord(std::string_view word) const;

  /// What the network takes for a recording: a row of features for each frame, and an i-vector for
  /// each `ivector_period` frames, which has heard the frames up to its first.
  struct NetworkInput {
    Matrix features;
    Matrix ivectors;  ///< Empty if the network takes none.
  };
  NetworkInput ComputeInput(ConstVectorView samples, float sample_rate,
                            int32 ivector_period = 10) const;

  /// For the library's own use.
  const SpeechParts &Parts() const { return *parts_; }

 private:
  std::shared_ptr<const SpeechParts> parts_;
};

/// Phrases that take the place of a model's language model. Threads may share a grammar.
class Grammar {
 public:
  struct Options {
    /// Hear whole phrases only, and "[unk]" for other speech. Otherwise the phrases' words are
    /// heard in any order, but most readily in theirs.
    bool strict = false;
    /// Warn of a word that the model lacks and leave it out, where it would be an error.
    bool skip_unknown_words = false;
  };

  Grammar(const SpeechModel &model, const std::vector<std::string> &phrases, Options options);
  /// From a file with a phrase on each line.
  static Grammar Read(const SpeechModel &model, const std::string &rxfilename, Options options);

 private:
  friend class Recognizer;

  SpeechModel model_;
  bool strict_;
  std::shared_ptr<const SearchGraph> graph_;
};

/// One of Vosk's folders for speaker vectors. Threads may share it.
class SpeakerModel {
 public:
  explicit SpeakerModel(const std::string &folder);

  struct Parts;
  /// For the library's own use.
  const Parts &GetParts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

struct Word {
  std::string text;
  double start = 0;
  double end = 0;
  float confidence = 1;  ///< The word's posterior probability.
};

struct Sentence {
  /// The words, with spaces between them.
  std::string Text() const;

  std::vector<Word> words;
  double score = 0;  ///< Its log-likelihood, up to a constant that an utterance's sentences share.
};

/// What was heard from one endpoint to the next.
struct Recognition : Sentence {
  double start = 0;
  double end = 0;
  std::vector<Sentence> alternatives;  ///< The best first, if they were asked for.
  Vector speaker;                      ///< With a speaker model, and half a second of speech.
  int32 speaker_frames = 0;
};

/// An utterance ends when all of one rule holds.
struct EndpointRule {
  bool needs_speech = true;
  float min_silence = 0;      ///< At the end of the best path.
  float max_cost = INFINITY;  ///< How much more the best path costs if the sentence ends here.
  float min_length = 0;
};

struct EndpointRules {
  std::array<EndpointRule, 5> rules = {{{.needs_speech = false, .min_silence = 5},
                                        {.min_silence = 0.5, .max_cost = 2},
                                        {.min_silence = 1, .max_cost = 8},
                                        {.min_silence = 2},
                                        {.needs_speech = false, .min_length = 20}}};
};

/// One caller's state, which is cheap to make, and keeps its model alive. For one thread at a time.
/// Its results do not depend on how the audio is cut into pieces, or on the number of threads.
/// Times count from its first sample.
class Recognizer {
 public:
  Recognizer(const SpeechModel &model, float sample_rate);
  Recognizer(Recognizer &&other) noexcept;
  Recognizer &operator=(Recognizer &&other) noexcept;
  ~Recognizer();

  /// Null brings the model's own language model back. The utterance so far is dropped.
  void SetGrammar(const Grammar *grammar);
  void SetSpeakerModel(const SpeakerModel &model);
  /// How many sentences each result lists, up to 1000. At first none.
  void SetAlternatives(int32 count);
  /// At first the model's. They may be changed at any time.
  EndpointRules &Endpoints();

  /// Takes any number of samples, and returns the utterances that have ended in them, silent ones
  /// included.
  std::vector<Recognition> Accept(ConstVectorView samples);
  /// The best words of the utterance so far, which may yet change. Times and confidences take more
  /// work, and are left at their defaults unless `timed`.
  Sentence Partial(bool timed = false) const;
  /// Ends the utterance here, as an endpoint would. The last half second or so, which the network
  /// has yet to score, goes to the next one.
  Recognition EndUtterance();
  /// Ends the audio, and returns the utterances that remain: one at least. Audio may follow, and
  /// is then taken for another speaker's.
  std::vector<Recognition> Finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace nnetkit
