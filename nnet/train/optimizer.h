#pragma once

#include <vector>

#include "nnet/compute/executor.h"
#include "nnet/nnet.h"
#include "nnet/train/cluster.h"

namespace nnetkit {

struct OptimizerOptions {
  enum class Method { kAdam, kSgd };

  Method method = Method::kAdam;
  /// The decay of the gradient's running mean, which is Adam's beta1.
  BaseFloat momentum = 0.9f;
};

/// Updates the components behind a graph's output, apart from those with learning-rate-factor=0.
class Optimizer {
 public:
  Optimizer(Nnet &nnet, const Graph &graph, OptimizerOptions options);

  /// Zeros before each minibatch.
  Gradients &GetGradients() { return gradients_; }
  void SumGradientsOver(const Cluster &cluster);

  /// Takes step number `step`, from 0, along `gradient_scale` times the gradients, and zeroes them.
  /// Throws, before it changes a parameter, if they are not finite.
  void Update(int64 step, BaseFloat learning_rate, BaseFloat gradient_scale);

  /// The running averages, for a checkpoint, under the names of their components. Format 1 has no
  /// names, and the order of the graph's steps.
  void Write(TokenWriter &writer) const;
  void Read(TokenReader &reader, bool has_names);

 private:
  /// One of a component's Parameters().
  struct Tensor {
    CuView value;
    Gradient *gradient;
    std::vector<CuMatrix> averages;  ///< The gradient's, and for Adam its square's.
  };

  struct Trained {
    std::string name;
    UpdateOptions options;
    std::vector<Tensor> tensors;
  };

  OptimizerOptions options_;
  Gradients gradients_;
  std::vector<Trained> trained_;
};

}  // namespace nnetkit
