#pragma once

// What the components with a matrix of weights share.

#include "nnet/components/common.h"
#include "nnet/components/convolution.h"
#include "nnet/components/stored-weights.h"

namespace nnetkit {

/// out = in * weights^T + bias.
void ApplyLinearMap(const LinearMap &map, CuConstView in, CuView out);

/// Adds out_deriv^T * in to the gradient of a map's weights, and shows both to its observer.
void AddWeightsGradient(CuConstView in, CuConstView out_deriv, Gradient &gradient);

/// The settings of Kaldi's natural gradient.
struct NaturalGradient {
  /// Gives the ranks that are not set their defaults: half the dimension, up to a limit.
  void ChooseRanks(int32 input_dim, int32 output_dim, int32 max_rank_in = 20);
  void ListRanks(Fields &fields);
  void ListAlphas(Fields &fields);
  /// For the first parameter: a matrix of weights, or one row of values.
  Preconditioning ForWeights(bool with_bias, bool has_one_alpha) const;
  Preconditioning ForRow() const { return {{rank_in, alpha}, {}, update_period, history}; }

  bool enabled = true;
  int32 rank_in = kAutomatic;
  int32 rank_out = kAutomatic;
  int32 update_period = 4;
  BaseFloat history = 2000;
  BaseFloat alpha = 4;
  BaseFloat alpha_out = 4;
};

/// A base for components whose parameters are a matrix of weights and perhaps a bias.
class WeightedComponent : public ComponentBase {
 public:
  uint32 Properties() const override { return kUpdatable | kBackpropNeedsInput; }

  LinearMap Map() const { return {weights_, bias_}; }
  /// How Map() slides over the taps, if the component is a convolution.
  virtual std::optional<Convolution> AsConvolution() const { return std::nullopt; }

  /// Gives the form in which Write, and an Engine, take the weights from now on; nothing for
  /// floats.
  void Store(std::optional<StoredWeights> stored) { stored_ = std::move(stored); }
  const StoredWeights *Stored() const { return stored_ ? &*stored_ : nullptr; }

  // For a model that is being prepared for inference, so that it never holds all weights twice.

  /// Before Read: weights that are stored in 8 or 16 bits stay so, and have only a shape until
  /// Widen.
  void KeepStoredForm() { keeps_stored_ = true; }
  void Widen();
  /// For when the weights have been taken over. Only their shape remains.
  void DropWeights();
  /// For a component that the planner cannot see into: where it keeps the prepared weights of the
  /// product within it.
  virtual std::shared_ptr<const cu::PreparedWeights> *OwnProductWeights() { return nullptr; }

 protected:
  void ListWeights(Fields &fields, std::string_view name, std::string_view token);
  void ListWeightsAndBias(Fields &fields, std::string_view weights_token = "<LinearParams>");
  /// Takes the weights, and from the last column the bias, of the file `matrix=`, if there is one.
  bool LoadWeights(ConfigLine &line, bool has_bias);
  /// Gaussian, as the options param-* and bias-* say; `bias` has the defaults of the latter.
  void DrawWeights(int32 rows, int32 cols, std::optional<Gaussian> bias, ConfigLine &line,
                   RandomEngine &random);
  void CheckWeights(bool needs_bias) const;

  CuMatrix weights_;
  CuVector bias_;

 private:
  bool keeps_stored_ = false;
  std::optional<StoredWeights> stored_;
};

}  // namespace nnetkit
