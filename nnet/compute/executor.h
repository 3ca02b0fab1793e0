#pragma once

// Runs a plan, forward and backward. Callers use Runner, which documents these calls.

#include <memory>
#include <span>
#include <vector>

#include "nnet/compute/plan.h"

namespace nnetkit {

/// For each component of an Nnet, the gradients of its Parameters(); none if they are not wanted.
using Gradients = std::vector<std::vector<Gradient>>;

/// Zeros for every updatable component.
Gradients ZeroGradients(Nnet &nnet);

/// A view that shares in the life of its matrix. The matrix returns to the pool with its last
/// view, and a sole owner may overwrite it.
struct Value {
  Value() = default;
  Value(int32 rows, int32 cols, Init init = Init::kUndefined)
      : owner(std::make_shared<CuMatrix>(rows, cols, init)), view(owner->View()) {}
  explicit Value(CuMatrix matrix)
      : owner(std::make_shared<CuMatrix>(std::move(matrix))), view(owner->View()) {}

  bool IsSoleOwner() const { return owner.use_count() == 1; }

  std::shared_ptr<CuMatrix> owner;
  CuView view;
};

/// The rows that streams carry from one call to the next. Each sequence of the minibatch is a
/// stream.
class Carry {
 public:
  virtual ~Carry() = default;

  /// Load fills in a step's rows from the call before, and Save takes those for the next call. Both
  /// are ordered by sequence and then time.
  virtual void Load(int32 step, CuView known) = 0;
  virtual void Save(int32 step, const MappedRows &kept) = 0;
  /// Computes the step and returns true, if its window is a running sum.
  virtual bool Pool(int32 step, const PlannedStep &planned, CuConstView in, CuView out) = 0;
  /// The true time of the sequence's t = 0.
  virtual int32 Origin(int32 sequence) const = 0;
};

/// One run of a plan. The graph and the plan must outlive it.
class Executor {
 public:
  struct Options {
    /// Batch statistics and dropout.
    bool training = false;
    /// Keep what Backward needs. The graph may then hold no fused product.
    bool backward = false;
    const Peers *peers = nullptr;
  };

  Executor(const Graph &graph, const Plan &plan, Options options,
           std::span<const uint64> seeds = {});

  /// The features and the i-vectors are laid out as Planner::Make says.
  std::vector<Value> Forward(const Value &features, const Value &ivectors, Carry *carry);

  void StoreStats(Nnet &nnet) const;
  Value Backward(std::vector<Value> output_derivs, Gradients &gradients, bool want_features_deriv,
                 IndexRange times);

 private:
  /// What one call of Propagate leaves behind.
  struct Trace {
    Value in;
    Value out;
    std::unique_ptr<Memo> memo;
  };

  void RunGroup(const Group &group);
  Value NewValue(int32 s) const;
  bool MayOverwriteBypass(int32 s) const;
  void RunSlice(int32 s, size_t slice);
  void RunProduct(int32 s, IndexRange rows, CuView out) const;
  void RunComponent(int32 s, size_t slice, const Value &in, const Value &out);
  MappedRows Operand(const PlannedRead &read, int32 dim, IndexRange rows) const;
  const PlannedRead *PlainRead(int32 s) const;
  Value AssembledInput(int32 s, IndexRange rows) const;
  void Assemble(int32 s, IndexRange rows, CuView into) const;
  void SaveKeptRows(int32 s) const;
  void ReleaseSourcesOf(const Group &group);
  Rows RowsOf(int32 s, size_t slice) const;
  IndexRange OutputRows(int32 s, size_t slice) const;

  void MarkWantedDerivatives(const Gradients &gradients, bool want_features_deriv);
  void BackpropSlice(int32 s, size_t slice, Value out_deriv, Gradients &gradients);
  void ZeroOutsideTimes(int32 s, size_t slice, CuView deriv) const;
  void Distribute(int32 s, size_t slice, const Value &in_deriv);
  Value &Derivative(int32 s);

  const Graph &graph_;
  const Plan &plan_;
  Options options_;
  std::vector<Value> values_;
  std::vector<int32> last_reader_;
  Carry *carry_ = nullptr;
  std::vector<std::vector<Trace>> traces_;
  std::vector<std::vector<uint64>> seeds_;
  std::vector<Value> derivs_;
  std::vector<bool> wants_deriv_;
  IndexRange deriv_times_;
};

}  // namespace nnetkit
