#pragma once

// The interface of a layer, and the making of one from a config line or a model file.

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cudamatrix/cu-matrix.h"
#include "nnet/component-args.h"

namespace nnetkit {

class ConfigLine;
class TokenReader;
class TokenWriter;

using RandomEngine = std::mt19937_64;

enum ComponentProperty : uint32 {
  kUpdatable = 1U << 0U,
  kStoresStats = 1U << 1U,
  kPropagateInPlace = 1U << 2U,  ///< `out` may be `in`.
  kBackpropInPlace = 1U << 3U,   ///< `in_deriv` may be `out_deriv`.
  kBackpropNeedsInput = 1U << 4U,
  kBackpropNeedsOutput = 1U << 5U,
  kNeedsNoInput = 1U << 6U,   ///< Exists at every time; its node's input is ignored.
  kDistributes = 1U << 7U,    ///< Its output at x is block x mod n of its input at floor(x / n).
  kIsPlainAffine = 1U << 8U,  ///< A trained matrix and bias, of one frame.
  kIsBatchNorm = 1U << 9U,
  kGivesLogProbabilities = 1U << 10U,
};

/// The output at time t reads the input at t + offset. An optional tap that is missing reads zeros.
struct Tap {
  int32 offset = 0;
  bool required = true;
};

/// The output at time t reads whichever input frames exist, at least one, among every `stride`-th
/// of [t0 - left, t0 + right], where t0 is t rounded down to a multiple of `period`. It exists
/// only at t = t0, unless `holds`. `left` and `period` are multiples of `stride`.
struct Window {
  int32 left = 0;
  int32 right = 0;
  int32 stride = 1;
  int32 period = 1;
  bool holds = false;
};

/// y = x * weights^T + bias, with the taps of x side by side. The bias may be empty.
struct LinearMap {
  CuConstView weights;
  CuConstVectorView bias;
};

/// y = x * scale + offset, with one value of each for each column.
struct ColumnMap {
  Vector scale;
  Vector offset;
};

/// How a trainer treats an updatable component.
struct UpdateOptions {
  BaseFloat learning_rate = 0.001f;  ///< Includes the factor.
  BaseFloat learning_rate_factor = 1;
  BaseFloat max_change = 0;
  BaseFloat l2_regularize = 0;
  BaseFloat orthonormal_constraint = 0;  ///< Applies to the first of Parameters().
};

/// How Kaldi's natural gradient treats one of a component's Parameters(). Its gradient is
/// multiplied on each side by the inverse of a Fisher matrix, which is estimated at a low rank.
struct Preconditioning {
  struct Side {
    int32 rank = 0;       ///< 0 leaves this side alone.
    BaseFloat alpha = 4;  ///< Smoothing.
  };

  Side columns;
  Side rows;
  int32 update_period = 4;
  BaseFloat history = 2000;         ///< How many samples the estimates remember,
  bool counts_minibatches = false;  ///< or how many minibatches.
  int32 parameter = 0;
  bool with_bias = false;  ///< The next parameter counts as one more column.
  /// Backprop hands its samples to Gradient::observer. Otherwise they are the gradient's own rows.
  bool shows_samples = true;
};

struct NamedParameter {
  std::string name;    ///< As in "linear-params" or "bias".
  CuConstView values;  ///< A vector is a matrix of one row.
  bool is_vector = false;
};

/// The value of an option.
using Setting = std::variant<bool, int32, float, double, std::string, std::vector<int32>,
                             std::vector<std::pair<int32, int32>>>;

/// A layer. Most derive from ComponentImpl, which does the reading, writing and printing from a
/// list of fields.
class Component {
 public:
  virtual ~Component() = default;

  virtual std::string_view Type() const = 0;
  /// The width of one input frame.
  virtual int32 InputDim() const = 0;
  virtual int32 OutputDim() const = 0;
  /// ComponentProperty flags.
  virtual uint32 Properties() const = 0;

  // How the output depends on time. A component overrides at most one of these three.

  /// Propagate gets one row for each output row: these frames of the input, side by side.
  virtual std::vector<Tap> Taps() const { return {Tap{}}; }
  /// Propagate gets the frames of all windows, each once, and their `ranges`.
  virtual std::optional<Window> GetWindow() const { return std::nullopt; }
  /// A component with a value here ends a stage: each sequence, of any length, yields this many
  /// rows on a new time axis. Propagate gets whole sequences, and their `ranges`.
  virtual std::optional<int32> StageLength() const { return std::nullopt; }

  /// Sets all of args.out. It is called even for no rows.
  virtual void Propagate(const PropagateArgs &args) const = 0;
  /// Sets all of args.in_deriv, and adds to args.gradient; either may be absent.
  virtual void Backprop(const BackpropArgs &args) const = 0;
  /// Takes in the statistics that Propagate, in training, left in its memo.
  virtual void StoreStats(const Memo & /*memo*/) {}
  virtual void ZeroStats() {}

  // What Propagate amounts to outside training, where it is that simple. The planner fuses these.

  virtual std::optional<LinearMap> AsLinearMap() const { return std::nullopt; }
  virtual std::optional<ColumnMap> AsColumnMap() const { return std::nullopt; }
  virtual bool IsRelu() const { return false; }
  /// One component that gives the result of this one followed by `next`, in training too.
  virtual std::unique_ptr<Component> FusedWith(const Component & /*next*/) const { return nullptr; }
  /// True if the component needs stored statistics outside training, and has none.
  virtual bool LacksStats() const { return false; }

  /// Takes the options that it knows from `line`.
  virtual void InitFromConfig(ConfigLine &line, RandomEngine &random) = 0;
  /// Reads what follows the opening token, the closing one included.
  virtual void Read(TokenReader &reader) = 0;
  /// Writes everything, the opening token included.
  virtual void Write(TokenWriter &writer) const = 0;
  /// One line: the type, then ", name=value" for each thing worth knowing.
  virtual std::string Info() const = 0;
  virtual std::unique_ptr<Component> Copy() const = 0;

  /// The trainable values, in the order of their gradients.
  virtual std::vector<NamedParameter> NamedParameters() const { return {}; }
  /// The values of NamedParameters, to be changed.
  virtual std::vector<CuView> Parameters();
  /// Null unless kUpdatable.
  virtual UpdateOptions *GetUpdateOptions() { return nullptr; }
  virtual std::vector<Preconditioning> NaturalGradients() const { return {}; }
  /// After BeginSelfRepair, Backprop records how active the nonlinear units are, and nudges the
  /// saturated ones, `boost` times as hard as the options say. EndSelfRepair adds the records to
  /// the statistics.
  virtual void BeginSelfRepair(BaseFloat /*boost*/) {}
  virtual void EndSelfRepair(const Peers * /*peers*/) {}
  /// Scale and Add act on parameters and statistics. `other` has the same type; other shapes are an
  /// error.
  virtual void Scale(BaseFloat alpha) = 0;
  virtual void Add(BaseFloat alpha, const Component &other) = 0;

  /// The components that this one runs in turn, if it is made of others.
  virtual std::vector<Component *> Members() { return {}; }
  /// The switch that makes training act as inference does; null if the two never differ.
  virtual bool *TestMode() { return nullptr; }
  /// Null unless it is a kind of dropout. The value must stay between 0 and 1.
  virtual BaseFloat *DropoutProportion() { return nullptr; }

  /// An option, by the name that config lines give it; nothing if there is none such.
  virtual std::optional<Setting> GetSetting(std::string_view /*name*/) const { return {}; }
};

int64 NumParameters(const Component &component);
/// The component's members, or else the component itself.
std::vector<Component *> Leaves(Component &component);

/// Makes the component of a config line's `type=`, and refuses options that it does not know.
std::unique_ptr<Component> NewComponent(ConfigLine &line, RandomEngine &random);
std::unique_ptr<Component> ReadComponent(TokenReader &reader);
/// Reads only a component's opening token, and makes one of that type, which can Read the rest.
std::unique_ptr<Component> NewOfNextType(TokenReader &reader);

/// A FixedAffineComponent that computes `map`.
std::unique_ptr<Component> NewFixedAffine(const LinearMap &map);

/// Makes a type of a program's own known to config lines and model files.
using ComponentFactory = std::unique_ptr<Component> (*)();
void RegisterComponent(std::string_view type, ComponentFactory factory);
/// The names of all types, in order.
std::vector<std::string> ComponentTypes();

}  // namespace nnetkit
