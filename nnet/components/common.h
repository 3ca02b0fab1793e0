#pragma once

// What the built-in components share: checks, initial values and small computations.

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "nnet/component-impl.h"
#include "nnet/config-line.h"

namespace nnetkit {

inline constexpr uint32 kInPlace = kPropagateInPlace | kBackpropInPlace;

/// Kaldi's value for an option that is to be worked out from the others.
inline constexpr int32 kAutomatic = -1;
inline constexpr Bounds kPositiveOrAutomatic{kAutomatic, DBL_MAX, "positive"};

/// Rounds towards minus infinity; the divisor is positive.
inline int32 FloorDivide(int32 a, int32 divisor) { return a / divisor - (a % divisor < 0 ? 1 : 0); }

/// The product of `factors`, none of them negative; refused if a row cannot be so wide.
int32 CheckedDim(std::string_view what, std::span<const int32> factors);
int32 CheckedDim(std::string_view what, std::initializer_list<int64> factors);
/// Refuses a matrix that is too large for one component.
void CheckSize(int64 rows, int64 cols);
/// `part` must be positive, and divide `whole`.
void CheckDivides(std::string_view part_name, int32 part, std::string_view whole_name, int32 whole);
/// For a Matrix or a CuMatrix.
template <class AnyMatrix>
void CheckShape(std::string_view what, const AnyMatrix &matrix, int32 rows, int32 cols) {
  if (matrix.NumRows() == rows && matrix.NumCols() == cols) return;
  Fail("{} must be {} x {}, got {} x {}", what, rows, cols, matrix.NumRows(), matrix.NumCols());
}
void CheckLength(std::string_view what, int64 length, int64 expected);

/// Reads a dimension that only config lines give; a model file implies it by a matrix's shape.
int32 RequireDim(ConfigLine &line, std::string_view key);
/// Refuses a dimension in the config line that differs from that of a matrix read from a file.
void CheckDimIfGiven(ConfigLine &line, std::string_view key, int32 actual);
/// The contents of the file that an option names.
std::optional<Matrix> GetMatrixFile(ConfigLine &line, std::string_view key);
std::optional<Vector> GetVectorFile(ConfigLine &line, std::string_view key);

struct Gaussian {
  BaseFloat mean = 0;
  BaseFloat stddev = 1;

  /// With the changes that the options PREFIX-mean and PREFIX-stddev ask for.
  Gaussian WithOptions(ConfigLine &line, std::string_view prefix) const;
  CuMatrix DrawMatrix(int32 rows, int32 cols, RandomEngine &random) const;
  CuVector DrawVector(int32 size, RandomEngine &random) const;
};

/// Mean 0 and variance 1 / fan_in.
Gaussian ForFanIn(int32 fan_in);
CuVector FilledVector(int32 size, BaseFloat value);

/// to = scale * from, which may be one matrix.
void CopyScaled(BaseFloat scale, CuConstView from, CuView to);
/// Adds each channel's sum of `a` to the one row of `gradient`.
void AddChannelSums(cu::ChannelLayout layout, CuConstView a, Gradient &gradient);
/// Adds each channel's sum of a * b to `sums`.
void AddChannelDots(cu::ChannelLayout layout, CuConstView a, CuConstView b, CuVectorView sums);
/// For a gradient of one row, which sums blocks of `a`, or of a * b: hands the blocks to its
/// observer.
void ShowSamples(const Gradient &gradient, CuConstView a, CuConstView b = {});
/// `values`, repeated along a row of `dim` columns.
Vector PerColumn(cu::ChannelLayout layout, ConstVectorView values, int32 dim);
/// y = scale * x.
ColumnMap UniformColumnMap(int32 dim, BaseFloat scale);

/// A matrix cut into rows of `width`; a copy, if its rows have gaps between them.
class ReshapedInput {
 public:
  ReshapedInput(CuConstView matrix, int32 width);
  CuConstView View() const { return view_; }

 private:
  CuMatrix copy_;
  CuConstView view_;
};

/// Calls `write` to fill `matrix` as rows of `width`.
template <class Write>
void WriteReshaped(CuView matrix, int32 width, Write write) {
  if (matrix.cols == width) return write(matrix);
  if (matrix.IsContiguous()) return write(matrix.Reshaped(width));
  CuMatrix compact(matrix.rows, matrix.cols, Init::kUndefined);
  write(compact.View().Reshaped(width));
  CopyScaled(1, compact, matrix);
}

/// A memo that holds one value.
template <class T>
struct MemoOf final : Memo {
  explicit MemoOf(T kept) : value(std::move(kept)) {}
  T value;
};

template <class T>
void Remember(const PropagateArgs &args, T value) {
  if (args.memo != nullptr) *args.memo = std::make_unique<MemoOf<T>>(std::move(value));
}

template <class T>
const T &Recall(const Memo *memo) {
  assert(memo != nullptr);
  return static_cast<const MemoOf<T> *>(memo)->value;
}

}  // namespace nnetkit
