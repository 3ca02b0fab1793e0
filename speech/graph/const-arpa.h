#pragma once

// Kaldi's G.carpa: a large back-off language model, read in place.
//
// A history has a record of int32s: its log-probability, its back-off weight (both floats), a
// count, and that many (word, entry) pairs in word order. An even entry is a float: the
// log-probability of an n-gram that has no record. An odd entry is 2 n + 1, where n > 0 is the
// distance to the record, and otherwise -n indexes a table of distant records.

#include <span>

#include "speech/graph/mapped-file.h"

namespace nnetkit {

class ConstArpa {
 public:
  /// Errors name the file.
  explicit ConstArpa(MappedFile file);

  int32 Order() const { return order_; }
  int32 SentenceStart() const { return sentence_start_; }
  int32 SentenceEnd() const { return sentence_end_; }
  /// `word` if the model has it, or else its unknown word, or else -1.
  int32 Known(int32 word) const;
  /// Whether some n-gram continues `history`, whose oldest word is first.
  bool Continues(std::span<const int32> history) const;
  /// -log P(word | history), for words that are Known.
  float Cost(std::span<const int32> history, int32 word) const;

 private:
  static constexpr int64 kNoRecord = -1;

  struct Ngram {
    bool exists = false;
    float log_probability = 0;
    int64 record = kNoRecord;
  };

  Ngram AtRecord(int64 record) const;
  Ngram Unigram(int32 word) const;
  Ngram Extend(int64 record, int32 word) const;
  int64 RecordOf(std::span<const int32> history) const;

  MappedFile file_;
  int32 sentence_start_ = 0;
  int32 sentence_end_ = 0;
  int32 unknown_ = 0;
  int32 order_ = 0;
  MappedArray<int32> records_;
  /// Both hold a record's position plus 1, or 0 for none.
  MappedArray<int64> unigrams_;
  MappedArray<int64> distant_;
};

}  // namespace nnetkit
