#pragma once

// What Offset, Round and ReplaceIndex do to a frame's time.

#include <vector>

#include "nnet/compute/frame-set.h"

namespace nnetkit {

/// The time that a descriptor reads when asked for time t. It is built from the outside in.
class TimeMap {
 public:
  void Offset(int32 by);
  void Round(int32 period);
  void Fix(int32 t);

  /// The result does not depend on t.
  bool IsFixed() const { return fixed_; }
  /// The result is t + Shift().
  bool IsShift() const { return !fixed_ && roundings_.empty(); }
  bool IsIdentity() const { return IsShift() && offset_ == 0; }
  int32 Shift() const { return offset_; }
  /// Bounds on the result minus t, both inclusive; if fixed, on the result itself.
  int32 Earliest() const;
  int32 Latest() const;

  int32 operator()(int32 t) const {
    for (const Rounding &rounding : roundings_) t = RoundDown(t + rounding.offset, rounding.period);
    return fixed_ ? offset_ : t + offset_;
  }

  FrameSet Image(const FrameSet &times) const;
  /// The times that read a member of `sources`. Only the part within `among` is sure to be
  /// complete.
  FrameSet Preimage(const FrameSet &sources, IndexRange among) const;

 private:
  struct Rounding {
    int32 offset;  ///< Added first.
    int32 period;
  };

  /// The first time that reads `source` or later. The map must not be fixed.
  int32 FirstToReach(int32 source) const;

  std::vector<Rounding> roundings_;
  int32 offset_ = 0;
  bool fixed_ = false;
};

}  // namespace nnetkit
