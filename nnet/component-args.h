#pragma once

// What a component is handed when it runs.

#include <memory>
#include <span>
#include <vector>

#include "cudamatrix/cu-matrix.h"
#include "matrix/exception.h"

namespace nnetkit {

/// What Propagate leaves for Backprop and StoreStats.
class Memo {
 public:
  virtual ~Memo() = default;
};

/// Which frame a row holds.
struct Frame {
  int32 sequence = 0;  ///< Its place in the minibatch.
  int32 t = 0;
};

/// The processes that share a minibatch. All of them make the same calls, in the same order.
class Peers {
 public:
  virtual ~Peers() = default;
  /// Replaces each value by its sum over all processes.
  virtual void Sum(std::span<double> values) const = 0;
};

/// The rows of one call.
struct Rows {
  /// One for each output row.
  std::span<const Frame> frames;
  /// For a window: the input rows of each output row; both ends never decrease.
  /// For a stage: the input rows of each sequence, which tile the input. Otherwise empty.
  std::span<const IndexRange> ranges;
  CuSpan<const IndexRange> device_ranges;
  /// In training: a random number for each sequence, new for each node and minibatch. Randomness
  /// drawn from it and from t does not depend on how sequences are batched.
  std::span<const uint64> seeds;
};

struct PropagateArgs {
  CuConstView in;  ///< Views may have gaps between their rows.
  CuView out;
  Rows rows;
  /// Use batch statistics and dropout, unless the component is in test mode.
  bool training = false;
  /// Where to leave a memo; null if neither Backprop nor StoreStats will follow.
  std::unique_ptr<Memo> *memo = nullptr;
  const Peers *peers = nullptr;
};

/// Takes the samples of natural gradient: the rows that a gradient is summed from.
class SampleObserver {
 public:
  virtual ~SampleObserver() = default;
  /// The gradient grows by for_rows^T * for_columns; a one-row gradient, by for_columns' rows.
  virtual void Observe(CuConstView for_columns, CuConstView for_rows) = 0;

  /// Of so many rows, Observe uses every Stride-th, so a caller may pass just those. Some hundreds
  /// suffice: an estimate remembers about 2000 samples in all, and neighbouring frames are alike.
  /// The stride shares no factor with the period of frames that subsampling by 3 leaves.
  static int32 Stride(int32 rows) {
    constexpr int32 kFewestToThin = 1500, kWanted = 600;
    if (rows < kFewestToThin) return 1;
    int32 stride = rows / kWanted;
    while (stride % 2 == 0 || stride % 3 == 0) ++stride;
    return stride;
  }
};

/// The gradient of one of a component's Parameters(), in its shape.
struct Gradient {
  CuMatrix value;
  /// Set by a component that adds only to a few rows, and lists them in `rows` (perhaps twice).
  bool sparse = false;
  std::vector<int32> rows;
  SampleObserver *observer = nullptr;  ///< Set by a trainer; see Preconditioning.
};

struct BackpropArgs {
  CuConstView in_value;   ///< Only with kBackpropNeedsInput.
  CuConstView out_value;  ///< Only with kBackpropNeedsOutput.
  CuConstView out_deriv;
  const CuView *in_deriv = nullptr;
  std::span<Gradient> gradient;
  Rows rows;
  bool training = false;
  const Memo *memo = nullptr;
  const Peers *peers = nullptr;
};

/// Bad data in one sequence of a minibatch. Front ends put the utterance's key before it.
class SequenceError : public Error {
 public:
  SequenceError(int32 sequence, const std::string &message) : Error(message), sequence_(sequence) {}
  int32 Sequence() const { return sequence_; }

 private:
  int32 sequence_;
};

}  // namespace nnetkit
