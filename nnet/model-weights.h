#pragma once

// The interface for programs that look at a model's weights, or change them. Everything here throws
// nnetkit::Error.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "matrix/exception.h"
#include "matrix/matrix.h"

namespace nnetkit {

class Nnet;

/// Makes the network write its matrices of weights as "int8", "float16" or "float32", as they are
/// now. The components that match one of `float_layers`, which are shell patterns with commas
/// between, stay in float32. So, in int8, does each layer that is not computed in int8 either.
void SetStorage(std::string_view form, std::string_view float_layers, Nnet &nnet);

class ModelWeights {
 public:
  struct Parameter {
    std::string name;        ///< The component's and its own, as in "tdnn1.affine.bias".
    bool is_vector = false;  ///< It is then one row.
  };

  explicit ModelWeights(const std::string &rxfilename);
  ModelWeights(ModelWeights &&other) noexcept;
  ModelWeights &operator=(ModelWeights &&other) noexcept;
  ~ModelWeights();

  /// Every parameter that training would change.
  const std::vector<Parameter> &Parameters() const;
  Matrix Get(const std::string &name) const;
  /// `values` must have the parameter's shape, and be finite.
  void Set(const std::string &name, ConstMatrixView values);
  /// Two rows, for a component such as BatchNorm, which outside training is x * scale + offset.
  Matrix ScaleAndOffset(const std::string &component) const;

  /// Writes the file whole or not at all. A .mdl stays a .mdl.
  void Write(const std::string &wxfilename, bool binary = true) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nnetkit
