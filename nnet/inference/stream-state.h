#pragma once

// The inside of a Stream: the rows that it carries from one call to the next.

#include <map>
#include <memory>
#include <vector>

#include "nnet/inference/engine.h"
#include "nnet/inference/running-moments.h"
#include "nnet/inference/stream-moves.h"

namespace nnetkit {

/// A copy is cheap. Advance works on copies, so a call that fails changes no stream.
class StreamState {
 public:
  StreamState(std::shared_ptr<const Engine> engine, ConstVectorView ivector);

  void SetIvector(ConstVectorView ivector);

  struct Arrival {
    StreamState *stream = nullptr;
    ConstMatrixView frames;
    bool ends = false;
  };

  /// Each stream's new outputs. Throws SequenceError with an arrival's place.
  static std::vector<Matrix> Advance(std::span<const Arrival> arrivals);

 private:
  class Round;

  void Check(const Arrival &arrival, const Engine &engine) const;
  void ForgetOldFrames();

  std::shared_ptr<const Engine> engine_;
  Vector ivector_;
  std::shared_ptr<const Phase> phase_;
  int32 origin_ = 0;  ///< The frame that is t = 0 by the phase's clock.
  bool finished_ = false;
  std::shared_ptr<const Matrix> features_;  ///< The latest frames received.
  std::shared_ptr<const CuVector> known_rows_;
  std::map<int32, RunningMoments> windows_;  ///< By step.
};

}  // namespace nnetkit
