#pragma once

// Sets of frame times, in which the planner does all its reasoning.

#include <bit>
#include <vector>

#include "cudamatrix/cu-view.h"

namespace nnetkit {

/// The largest multiple of `period` that is at most `t`.
inline int32 RoundDown(int32 t, int32 period) { return t - (t % period + period) % period; }
/// The smallest multiple of `period` that is at least `t`.
inline int32 RoundUp(int32 t, int32 period) { return -RoundDown(-t, period); }

/// The `count` times first, first + stride, ...
struct FrameRun {
  int32 first = 0;
  int32 stride = 1;
  int32 count = 0;

  bool operator==(const FrameRun &) const = default;
  int32 Last() const { return first + (count - 1) * stride; }
};

/// A set of times, as bits. Operations cost a word for each 64 frames that their operands span.
class FrameSet {
 public:
  FrameSet() = default;
  explicit FrameSet(IndexRange range) { Insert(range); }
  explicit FrameSet(FrameRun run);

  bool Empty() const { return words_.empty(); }
  int32 Count() const;
  bool Contains(int32 t) const { return (Word(t >> 6) >> (t & 63) & 1U) != 0; }
  /// From the first member to just past the last.
  IndexRange Extent() const;
  /// The first time from `t` on that is, or is not, a member. There must be one.
  int32 Next(int32 t, bool member) const;

  void Insert(int32 t);
  void Insert(IndexRange range);
  FrameSet &operator|=(const FrameSet &other);
  FrameSet operator&(const FrameSet &other) const;
  FrameSet operator-(const FrameSet &other) const;
  /// An arbitrary order, so that a set can be the key of a map.
  auto operator<=>(const FrameSet &other) const = default;
  FrameSet Shifted(int32 by) const;
  /// The members that equal `phase`, modulo `period`.
  FrameSet EveryNth(int32 period, int32 phase = 0) const;
  /// Each member moved to the nearest time of `range`.
  FrameSet ClampedTo(IndexRange range) const;

  /// In ascending order.
  void ForEach(auto &&visit) const {
    int32 base = first_word_ * 64;
    for (uint64 word : words_) {
      for (; word != 0; word &= word - 1) visit(base + std::countr_zero(word));
      base += 64;
    }
  }

  /// Visits each longest range of members, in ascending order.
  void ForEachRange(auto &&visit) const {
    if (Empty()) return;
    for (int32 t = Next(first_word_ * 64, true), end = Extent().end; t < end;) {
      const int32 gap = Next(t, false);
      visit(IndexRange{t, gap});
      t = gap < end ? Next(gap, true) : end;
    }
  }

 private:
  uint64 Word(int32 index) const {
    const auto at = static_cast<uint64>(int64{index} - first_word_);
    return at < words_.size() ? words_[at] : 0;
  }
  int32 EndWord() const { return first_word_ + static_cast<int32>(words_.size()); }
  void Cover(int32 first_word, int32 end_word);
  /// The set whose word i, for i in [first_word, end_word), is word(i).
  static FrameSet FromWords(int32 first_word, int32 end_word, const auto &word);

  int32 first_word_ = 0;
  std::vector<uint64> words_;  ///< Neither the first nor the last is 0.
};

}  // namespace nnetkit
