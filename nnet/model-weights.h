#pragma once

// The interface for programs that look at a model's weights, or change them. Everything here throws
// nnetkit::Error.

#include <memory>
#include <string>
#include <vector>

#include "matrix/exception.h"
#include "matrix/matrix.h"

namespace nnetkit {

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

  /// All that training would change.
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
