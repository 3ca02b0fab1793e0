#include "nnet/compute/time-map.h"

namespace nnetkit {

void TimeMap::Offset(int32 by) { offset_ += by; }

void TimeMap::Round(int32 period) {
  if (fixed_) {
    offset_ = RoundDown(offset_, period);
  } else if (period > 1) {
    roundings_.push_back({offset_, period});
    offset_ = 0;
  }
}

void TimeMap::Fix(int32 t) {
  roundings_.clear();
  offset_ = t;
  fixed_ = true;
}

int32 TimeMap::Earliest() const {
  int32 shift = Latest();
  for (const Rounding &rounding : roundings_) shift -= rounding.period - 1;
  return shift;
}

int32 TimeMap::Latest() const {
  int32 shift = offset_;
  for (const Rounding &rounding : roundings_) shift += rounding.offset;
  return shift;
}

FrameSet TimeMap::Image(const FrameSet &times) const {
  if (IsShift()) return times.Shifted(offset_);
  FrameSet image;
  times.ForEach([&](int32 t) { image.Insert((*this)(t)); });
  return image;
}

FrameSet TimeMap::Preimage(const FrameSet &sources, IndexRange among) const {
  if (IsShift()) return sources.Shifted(-offset_);
  if (fixed_) return sources.Contains(offset_) ? FrameSet(among) : FrameSet();
  // The map never decreases, so each turn of the loop covers a whole range or gap, and a whole
  // period.
  const IndexRange extent = sources.Extent();
  FrameSet times;
  for (int32 t = FirstToReach(extent.begin), end = FirstToReach(extent.end); t < end;) {
    const int32 source = (*this)(t);
    const bool is_member = sources.Contains(source);
    const int32 next = FirstToReach(sources.Next(source, !is_member));
    if (is_member) times.Insert({t, next});
    t = next;
  }
  return times;
}

int32 TimeMap::FirstToReach(int32 source) const {
  int32 t = source - offset_;
  for (auto rounding = roundings_.rbegin(); rounding != roundings_.rend(); ++rounding) {
    t = RoundUp(t, rounding->period) - rounding->offset;
  }
  return t;
}

}  // namespace nnetkit
