#pragma once

// Words with times, as text, CTM, JSON, subtitles or Praat's TextGrid.

#include <functional>
#include <span>

#include "speech/aligner.h"

namespace nnetkit {

enum class ResultFormat { kText, kCtm, kJson, kSrt, kVtt, kTextGrid };

/// Whether a file of this format can hold only one recording.
bool HoldsOneRecording(ResultFormat format);

/// `text` as a JSON string, with its quotes.
std::string JsonString(std::string_view text);

/// Formats one recording's results as they come. Each call returns the text to print next.
class ResultWriter {
 public:
  struct Options {
    ResultFormat format = ResultFormat::kText;
    bool text_has_key = false;
    /// Text and JSON have a line for each utterance, where they would have one for the recording.
    bool live = false;
    /// Of an alignment: CTM lists the phones in place of the words, and JSON and TextGrid list
    /// both.
    bool phones = false;
  };

  ResultWriter(Options options, std::string key) : options_(options), key_(std::move(key)) {}

  std::string Add(const Recognition &result);
  std::string Finish();
  /// A whole alignment, in place of the calls above.
  std::string Alignment(std::span<const AlignedWord> words, double duration);

 private:
  /// What goes before a line's first utterance, or else between two.
  std::string Opening();
  std::string Ctm(std::span<const Word> words) const;
  std::string Cues(std::span<const Word> words);

  Options options_;
  std::string key_;
  bool open_ = false;
  int64 num_cues_ = 0;
};

}  // namespace nnetkit
