// GatherComponent, and its five modes. An index into n things is a whole number in [-n, n).

#include <algorithm>
#include <cmath>
#include <numeric>
#include <variant>

#include "nnet/components/quantized-table.h"
#include "nnet/components/row-mix.h"
#include "nnet/components/row-shape.h"

namespace nnetkit {
namespace {

int32 FromStart(int32 index, int32 size) { return index < 0 ? index + size : index; }

[[noreturn]] void RefuseRow(const Rows &rows, int32 r, const std::string &cause) {
  throw SequenceError(rows.frames[r].sequence,
                      fmt::format("frame {}: {}", rows.frames[r].t, cause));
}

bool IsWhole(BaseFloat value) { return std::isfinite(value) && value == std::trunc(value); }

/// Checks columns of indices into `size` things, and counts them all from the start.
std::vector<int32> ReadIndices(CuConstView columns, int32 size, const Rows &rows) {
  const HostMirror mirror(columns);
  std::vector<int32> indices;
  indices.reserve(columns.Size());
  for (int32 r = 0; r < columns.rows; ++r) {
    for (const BaseFloat index : ConstVectorView(mirror.View().Row(r), columns.cols)) {
      if (!IsWhole(index)) RefuseRow(rows, r, fmt::format("index {} is not a whole number", index));
      if (double{index} < -size || double{index} >= size) {
        RefuseRow(rows, r, fmt::format("index {} is out of range [{}, {})", index, -size, size));
      }
      indices.push_back(FromStart(static_cast<int32>(index), size));
    }
  }
  return indices;
}

struct Dims {
  int32 input = 0;
  int32 output = 0;
};

/// Picks along one axis of a row's data, which any columns of indices follow.
class AxisPicker {
 public:
  /// Rows have indices of their own, `stride` apart, or share them if that is 0.
  void Propagate(const PropagateArgs &args, std::span<const int32> indices, int32 stride) const {
    Picks picks{CuArray<int32>(indices), stride};
    cu::Run(cu::GatherAxis{Axis(picks, args.in.rows), args.in.ColRange(0, data_dim_), args.out});
    Remember(args, std::move(picks));
  }

  void Backprop(const BackpropArgs &args) const {
    if (args.in_deriv == nullptr) return;
    const CuView in_deriv = *args.in_deriv;
    cu::Run(cu::ScatterAxis{Axis(Recall<Picks>(args.memo), in_deriv.rows), args.out_deriv,
                            in_deriv.ColRange(0, data_dim_)});
    cu::Run(cu::Fill{.out = in_deriv.ColRange(data_dim_, in_deriv.cols - data_dim_)});
  }

 protected:
  void ListShapeAndAxis(Fields &fields) {
    shape_.ListFields(fields);
    fields.Optional("axis", "<Axis>", &axis_);
  }

  /// For `count` picks along the axis, and `extra` input columns after the data.
  Dims Settle(int32 count, int64 extra) {
    data_dim_ = shape_.CheckedSize();
    const std::span<const int32> sizes = shape_.Sizes().subspan(shape_.CheckedAxis(axis_));
    size_ = sizes.front();
    inner_ = CheckedDim("the product of shape", sizes.subspan(1));
    count_ = count;
    return {CheckedDim("input-dim", {data_dim_ + extra}),
            CheckedDim("output-dim", {data_dim_ / size_, count})};
  }

  RowShape shape_;
  int32 data_dim_ = 0;
  int32 size_ = 0;
  int32 count_ = 0;

 private:
  struct Picks {
    CuArray<int32> indices;
    int32 stride;
  };

  cu::AxisIndices Axis(const Picks &picks, int32 rows) const {
    return {{picks.indices.View().data, rows, count_, picks.stride}, size_, inner_};
  }

  int32 axis_ = 0;
  int32 inner_ = 1;
};

/// The same indices for every row.
class StaticMode : public AxisPicker {
 public:
  void ListFields(Fields &fields) {
    ListShapeAndAxis(fields);
    fields.Required("indices", "<Indices>", &indices_);
  }

  Dims Finish() {
    const Dims dims = Settle(static_cast<int32>(indices_.size()), 0);
    for (const int32 index : indices_) {
      if (index < -size_ || index >= size_)
        Fail("indices: index {} is out of range [{}, {})", index, -size_, size_);
    }
    return dims;
  }

  void Propagate(const PropagateArgs &args) const {
    std::vector<int32> indices = indices_;
    for (int32 &index : indices) index = FromStart(index, size_);
    AxisPicker::Propagate(args, indices, 0);
  }

 private:
  std::vector<int32> indices_;
};

/// Each row ends with its own indices.
class BatchMode : public AxisPicker {
 public:
  void ListFields(Fields &fields) {
    ListShapeAndAxis(fields);
    fields.Required("num-indices", "<NumIndices>", &count_, kPositive);
  }

  Dims Finish() { return Settle(count_, count_); }

  void Propagate(const PropagateArgs &args) const {
    const CuConstView columns = args.in.ColRange(data_dim_, count_);
    AxisPicker::Propagate(args, ReadIndices(columns, size_, args.rows), count_);
  }
};

/// Each row ends with a (start, length) pair for each of `lengths`.
class RangesMode : public AxisPicker {
 public:
  void ListFields(Fields &fields) {
    fields.Required("dim", "<Dim>", &data_dim_, kPositive);
    fields.Required("lengths", "<Lengths>", &lengths_, kPositive);
    fields.Choice("mismatch", "<Mismatch>", &mismatch_, kMismatches);
  }

  Dims Finish() {
    shape_ = RowShape(data_dim_);
    const int64 total = std::accumulate(lengths_.begin(), lengths_.end(), int64{0});
    return Settle(CheckedDim("the sum of lengths", {total}), 2 * std::ssize(lengths_));
  }

  void Propagate(const PropagateArgs &args) const {
    const HostMirror pairs(args.in.ColRange(data_dim_, args.in.cols - data_dim_));
    std::vector<int32> indices(args.out.Size(), -1);
    auto next = indices.begin();
    for (int32 r = 0; r < args.in.rows; ++r) {
      const BaseFloat *pair = pairs.View().Row(r);
      for (const int32 length : lengths_) {
        if (IsUsed(pair[0], pair[1], length, args.rows, r)) {
          std::iota(next, next + length, static_cast<int32>(pair[0]));
        }
        next += length;
        pair += 2;
      }
    }
    AxisPicker::Propagate(args, indices, count_);
  }

 private:
  enum class Mismatch { kError, kZero };
  static constexpr std::string_view kMismatches[] = {"error", "zero"};

  /// False for a range that yields zeros.
  bool IsUsed(BaseFloat start, BaseFloat length, int32 wanted, const Rows &rows, int32 r) const {
    if (!IsWhole(length))
      RefuseRow(rows, r, fmt::format("length {} is not a whole number", length));
    if (double{length} != wanted) {
      if (length == 0 || mismatch_ == Mismatch::kZero) return false;
      RefuseRow(rows, r, fmt::format("a range has length {} where lengths has {}", length, wanted));
    }
    if (!IsWhole(start)) RefuseRow(rows, r, fmt::format("start {} is not a whole number", start));
    if (start < 0 || double{start} + wanted > data_dim_) {
      RefuseRow(rows, r,
                fmt::format("the range with start {} and length {} is not within dim={}", start,
                            length, data_dim_));
    }
    return true;
  }

  std::vector<int32> lengths_;
  Mismatch mismatch_ = Mismatch::kError;
};

/// Each row is indices into a table.
class TableMode {
 public:
  bool IsTrained() const { return quantize_ == Quantize::kNone; }

  void ListFields(Fields &fields) {
    // Indices travel as float32.
    fields.Required("num-rows", "<NumRows>", &rows_, {1, 1 << 24, "between 1 and 16777216"});
    fields.Required("dim", "<Dim>", &dim_, kPositive);
    fields.Optional("num-indices", "<NumIndices>", &count_, kPositive);
    fields.Choice("quantize", "<Quantize>", &quantize_, kQuantizations);
    if (IsTrained()) return fields.Parameter("table", "<Table>", &table_);
    fields.Marker("<QuantizedTable>");
    if (TokenReader *reader = fields.Reader())
      quantized_ = QuantizedTable::Read(*reader, rows_, dim_);
    if (TokenWriter *writer = fields.Writer()) quantized_.Write(*writer);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) {
    if (const std::optional<Matrix> file = GetMatrixFile(line, "matrix")) {
      CheckShape("matrix", *file, rows_, dim_);
      table_ = CuMatrix(file->View());
    } else {
      table_ = Gaussian{}.WithOptions(line, "param").DrawMatrix(rows_, dim_, random);
    }
    if (IsTrained()) return;
    quantized_ = QuantizedTable(HostMirror(table_).View());
    table_ = {};
  }

  Dims Finish() const {
    if (IsTrained()) CheckShape("the table", table_, rows_, dim_);
    return {count_, CheckedDim("num-indices times dim", {count_, dim_})};
  }

  void Propagate(const PropagateArgs &args) const {
    std::vector<int32> indices = ReadIndices(args.in, rows_, args.rows);
    const CuArray<int32> rows(indices);
    WriteReshaped(args.out, dim_, [&](CuView out) {
      if (!IsTrained()) return quantized_.Gather(rows, out);
      cu::Run(cu::CopyRows{.in = {table_, rows}, .out = out});
    });
    Remember(args, std::move(indices));
  }

  void Backprop(const BackpropArgs &args) const {
    if (args.in_deriv != nullptr) cu::Run(cu::Fill{.out = *args.in_deriv});
    if (args.gradient.empty()) return;
    const auto &indices = Recall<std::vector<int32>>(args.memo);
    RowMix scatter;
    for (int32 i = 0; i < std::ssize(indices); ++i) scatter.Add(indices[i], i);
    Gradient &gradient = args.gradient[0];
    const std::vector<int32> used =
        scatter.AddTo(ReshapedInput(args.out_deriv, dim_).View(), gradient.value);
    gradient.sparse = true;
    gradient.rows.insert(gradient.rows.end(), used.begin(), used.end());
  }

 private:
  enum class Quantize { kNone, kBytes };
  static constexpr std::string_view kQuantizations[] = {"none", "8bit"};

  int32 rows_ = 0;
  int32 dim_ = 0;
  int32 count_ = 1;
  Quantize quantize_ = Quantize::kNone;
  CuMatrix table_;
  QuantizedTable quantized_;
};

/// Each sequence yields the same few frames of itself.
class TimeMode {
 public:
  int32 Length() const { return static_cast<int32>(indices_.size()); }

  void ListFields(Fields &fields) {
    fields.Required("dim", "<Dim>", &dim_, kPositive);
    fields.Required("indices", "<Indices>", &indices_);
  }

  Dims Finish() const {
    CheckBounds("the number of indices", Length(), kTimePeriod);
    return {dim_, dim_};
  }

  void Propagate(const PropagateArgs &args) const {
    Picks(args.rows.ranges).Apply(args.in, args.out);
  }

  void Backprop(const BackpropArgs &args) const {
    if (args.in_deriv != nullptr)
      Picks(args.rows.ranges).ApplyTransposed(args.out_deriv, *args.in_deriv);
  }

 private:
  RowMix Picks(std::span<const IndexRange> ranges) const {
    RowMix picks;
    int32 row = 0;
    for (int32 sequence = 0; sequence < std::ssize(ranges); ++sequence) {
      const int32 length = ranges[sequence].Size();
      for (const int32 index : indices_) {
        if (index < -length || index >= length) {
          throw SequenceError(sequence,
                              fmt::format("index {} is out of range for {} frames", index, length));
        }
        picks.Add(row++, ranges[sequence].begin + FromStart(index, length));
      }
    }
    return picks;
  }

  int32 dim_ = 0;
  std::vector<int32> indices_;
};

}  // namespace

/// Config:  mode=static (dim=D | shape=LIST) [axis=0] indices=LIST
///          mode=batch (dim=D | shape=LIST) [axis=0] num-indices=K
///          mode=ranges dim=D lengths=LIST [mismatch=error|zero]
///          mode=table num-rows=V dim=D [num-indices=1] [matrix=FILE | param-stddev=1]
///                     [quantize=none|8bit]
///          mode=time dim=D indices=LIST
class GatherComponent final : public ComponentImpl<GatherComponent> {
 public:
  static constexpr std::string_view kType = "GatherComponent";

  int32 InputDim() const override { return dims_.input; }
  int32 OutputDim() const override { return dims_.output; }

  uint32 Properties() const override {
    const auto *table = std::get_if<TableMode>(&mode_);
    return table != nullptr && table->IsTrained() ? uint32{kUpdatable} : 0;
  }

  std::optional<int32> StageLength() const override {
    const auto *time = std::get_if<TimeMode>(&mode_);
    return time != nullptr ? std::optional(time->Length()) : std::nullopt;
  }

  void Propagate(const PropagateArgs &args) const override {
    std::visit([&](const auto &mode) { mode.Propagate(args); }, mode_);
  }

  void Backprop(const BackpropArgs &args) const override {
    std::visit([&](const auto &mode) { mode.Backprop(args); }, mode_);
  }

 private:
  using Mode = std::variant<StaticMode, BatchMode, RangesMode, TableMode, TimeMode>;
  static constexpr std::string_view kModes[] = {"static", "batch", "ranges", "table", "time"};

  void ListFields(Fields &fields) override {
    size_t index = mode_.index();
    fields.Choice("mode", "<Mode>", &index, kModes, Field::kRequired);
    if (index != mode_.index()) {
      const Mode fresh[] = {StaticMode(), BatchMode(), RangesMode(), TableMode(), TimeMode()};
      mode_ = fresh[index];
    }
    if (std::holds_alternative<TableMode>(mode_)) ListUpdateOptions(fields);
    std::visit([&](auto &mode) { mode.ListFields(fields); }, mode_);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) override {
    if (auto *table = std::get_if<TableMode>(&mode_)) table->Initialize(line, random);
  }

  void Finish() override {
    dims_ = std::visit([](auto &mode) { return mode.Finish(); }, mode_);
  }

  Mode mode_;
  Dims dims_;
};

template std::unique_ptr<Component> MakeComponent<GatherComponent>();

}  // namespace nnetkit
