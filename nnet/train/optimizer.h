#pragma once

// Turns a minibatch's gradient into an update of the parameters: by Adam, by SGD, or as Kaldi does.

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cudamatrix/kernels/update.h"
#include "nnet/compute/executor.h"
#include "nnet/nnet.h"
#include "nnet/train/natural-gradient.h"

namespace nnetkit {

class FlagSet;

struct OptimizerOptions {
  /// kNatural is Kaldi's update: it takes the summed gradient, preconditions it, and repairs
  /// saturated units. cu::ProposeChanges has the formulas.
  using Method = cu::UpdateRule;

  /// The flags that all trainers share.
  void Register(FlagSet &flags);

  Method method = Method::kAdam;
  /// The decay of the gradient's running mean, which is Adam's beta1.
  BaseFloat momentum = 0.9f;
  /// Bounds the 2-norm of all changes together; 0 for no bound.
  BaseFloat max_param_change = 0;
  /// An update's rate multiplies each component's stored rate, and not its learning-rate-factor.
  bool stored_rates = false;
  /// Each component's rate is multiplied by the root mean square of its first weights, so that one
  /// rate suits layers of any width and scale.
  bool relative_rates = false;
  BaseFloat l2_factor = 1;
  /// Backstitch (Wang and others, 2017): move back by this share, and then forward by 1 more.
  BaseFloat backstitch_scale = 0;
  int32 backstitch_interval = 1;
  bool self_repair = true;  ///< For kNatural.
};

/// The components behind a graph's outputs, in the order of its steps.
std::vector<int32> ComponentsOf(const Graph &graph);

class Optimizer {
 public:
  /// It updates `components`, apart from those with learning-rate-factor=0.
  Optimizer(Nnet &nnet, const std::vector<int32> &components, OptimizerOptions options);

  /// The size of a minibatch, in all processes together.
  struct Totals {
    double weight = 0;  ///< Of the output rows.
    int64 sequences = 0;
  };
  /// Runs a minibatch forward and backward, into `gradients`; or returns nothing, to skip it. With
  /// backstitch it is called a second time, with `again`.
  using Pass = std::function<std::optional<Totals>(Gradients &gradients, bool again)>;

  /// Makes update number `update`, from 0, and returns false if `pass` skipped it. An update whose
  /// changes are not finite is left out, and counted.
  bool Update(int32 update, BaseFloat rate, const Pass &pass, const Cluster &cluster = {});

  bool TrainsAnything() const { return !trained_.empty(); }

  /// Both wait for the device. CheckUpdates throws if an update was left out.
  int32 NumFailedUpdates() const { return failed_.ToHost()[0].count; }
  void CheckUpdates() const;

  /// The running averages, for a checkpoint, under the names of their components. Format 1 has no
  /// names, and the order of ComponentsOf.
  void Write(TokenWriter &writer) const;
  void Read(TokenReader &reader, bool has_names);

 private:
  /// One of a component's Parameters().
  struct Tensor {
    CuView value;
    Gradient *gradient;
    std::vector<CuMatrix> averages;  ///< None, the gradient's, or for Adam its square's too.
  };

  struct Trained {
    std::string name;
    UpdateOptions options;
    std::vector<Tensor> tensors;
    std::vector<FisherEstimate *> estimates;
  };

  void AddTrained(Nnet &nnet, int32 index);
  void SumGradientsOver(const Cluster &cluster);
  void Precondition(const Cluster &cluster, bool learn);
  /// Cuts the parameters into runs; of a sparse gradient, only the rows that it touches.
  void LayOutRuns();
  /// Moves the parameters by `scale` times their bounded changes, and zeroes the gradients.
  void ApplyGradients(int32 update, BaseFloat rate, Totals totals, BaseFloat scale);

  OptimizerOptions options_;
  Gradients gradients_;
  std::vector<Trained> trained_;
  std::vector<std::unique_ptr<Preconditioner>> preconditioners_;
  std::vector<Component *> repaired_;

  CuArray<cu::ParameterRun> runs_;
  CuArray<cu::ParameterGroup> groups_;
  CuArray<cu::FailedSteps> failed_;
};

}  // namespace nnetkit
