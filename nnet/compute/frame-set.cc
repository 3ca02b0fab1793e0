#include "nnet/compute/frame-set.h"

#include <algorithm>

namespace nnetkit {
namespace {

constexpr uint64 kAllBits = ~uint64{0};

}  // namespace

FrameSet FrameSet::FromWords(int32 first_word, int32 end_word, const auto &word) {
  while (first_word < end_word && word(first_word) == 0) ++first_word;
  while (first_word < end_word && word(end_word - 1) == 0) --end_word;
  FrameSet result;
  if (first_word >= end_word) return result;
  result.Cover(first_word, end_word);
  for (int32 i = first_word; i < end_word; ++i) result.words_[i - first_word] = word(i);
  return result;
}

FrameSet::FrameSet(FrameRun run) {
  for (int32 i = 0; i < run.count; ++i) Insert(run.first + i * run.stride);
}

int32 FrameSet::Count() const {
  int32 count = 0;
  for (const uint64 word : words_) count += std::popcount(word);
  return count;
}

IndexRange FrameSet::Extent() const {
  if (Empty()) return {};
  return {first_word_ * 64 + std::countr_zero(words_.front()),
          EndWord() * 64 - std::countl_zero(words_.back())};
}

void FrameSet::Insert(int32 t) {
  if (t >> 6 < first_word_ || t >> 6 >= EndWord()) Cover(t >> 6, (t >> 6) + 1);
  words_[(t >> 6) - first_word_] |= uint64{1} << (t & 63);
}

void FrameSet::Insert(IndexRange range) {
  if (range.begin >= range.end) return;
  const int32 first = range.begin >> 6;
  const int32 last = (range.end - 1) >> 6;
  Cover(first, last + 1);
  for (int32 i = first; i <= last; ++i) {
    const uint64 from_begin = i == first ? kAllBits << (range.begin & 63) : kAllBits;
    const uint64 up_to_end = i == last ? kAllBits >> (-range.end & 63) : kAllBits;
    words_[i - first_word_] |= from_begin & up_to_end;
  }
}

FrameSet &FrameSet::operator|=(const FrameSet &other) {
  if (other.Empty()) return *this;
  Cover(other.first_word_, other.EndWord());
  for (int32 i = other.first_word_; i < other.EndWord(); ++i)
    words_[i - first_word_] |= other.Word(i);
  return *this;
}

FrameSet FrameSet::operator&(const FrameSet &other) const {
  return FromWords(std::max(first_word_, other.first_word_), std::min(EndWord(), other.EndWord()),
                   [&](int32 i) { return Word(i) & other.Word(i); });
}

FrameSet FrameSet::operator-(const FrameSet &other) const {
  return FromWords(first_word_, EndWord(), [&](int32 i) { return Word(i) & ~other.Word(i); });
}

FrameSet FrameSet::Shifted(int32 by) const {
  const int32 words = by >> 6;
  const int32 bits = by & 63;
  return FromWords(first_word_ + words, EndWord() + words + 1, [&](int32 i) {
    return Word(i - words) << bits | (bits == 0 ? 0 : Word(i - words - 1) >> (64 - bits));
  });
}

FrameSet FrameSet::EveryNth(int32 period, int32 phase) const {
  uint64 comb = 0;
  for (int32 bit = 0; bit < 64; bit += period) comb |= uint64{1} << bit;
  return FromWords(first_word_, EndWord(), [&](int32 i) {
    const int32 first_bit = RoundUp(i * 64 - phase, period) + phase - i * 64;
    return first_bit < 64 ? Word(i) & comb << first_bit : 0;
  });
}

FrameSet FrameSet::ClampedTo(IndexRange range) const {
  FrameSet result = *this & FrameSet(range);
  if (!Empty() && Extent().begin < range.begin) result.Insert(range.begin);
  if (!Empty() && Extent().end > range.end) result.Insert(range.end - 1);
  return result;
}

int32 FrameSet::Next(int32 t, bool member) const {
  const uint64 flip = member ? 0 : kAllBits;
  int32 index = t >> 6;
  uint64 word = (Word(index) ^ flip) & kAllBits << (t & 63);
  while (word == 0) word = Word(++index) ^ flip;
  return index * 64 + std::countr_zero(word);
}

void FrameSet::Cover(int32 first_word, int32 end_word) {
  if (Empty()) first_word_ = first_word;
  if (first_word < first_word_) {
    words_.insert(words_.begin(), first_word_ - first_word, 0);
    first_word_ = first_word;
  }
  if (end_word > EndWord()) words_.resize(end_word - first_word_);
}

}  // namespace nnetkit
