// Each kernel by itself: on matrices beyond any cache, and on those of a small training step.

#include "cudamatrix/kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "cudamatrix/device.h"
#include "tests/bench/bench.h"

namespace nnetkit::bench {
namespace {

std::vector<int32> Iota(int32 count) {
  std::vector<int32> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

CuArray<int32> Permutation(int32 count) {
  std::vector<int32> values = Iota(count);
  std::ranges::shuffle(values, std::minstd_rand());
  return CuArray<int32>(values);
}

class KernelRows {
 public:
  KernelRows(int32 rows, int32 cols) : rows_(rows), cols_(cols) {}

  void Elementwise() {
    Time("Fill", 1, cu::Fill{1, out_});
    Time("Axpby", 3, cu::Axpby{2, x_, 0.5, out_});
    Time("Multiply", 3, cu::Multiply{x_, y_, 0, out_});
    Time("Activate relu", 2, cu::Activate{cu::Activation::kRelu, x_, out_});
    Time("Activate sigmoid", 2, cu::Activate{cu::Activation::kSigmoid, x_, out_});
    Time("Activate tanh", 2, cu::Activate{cu::Activation::kTanh, x_, out_});
    Time("DiffActivate", 3, cu::DiffActivate{cu::Activation::kTanh, x_, y_, out_});
  }

  void Rowwise() {
    Time("Softmax", 2, cu::Softmax{false, x_, out_});
    Time("Softmax log", 2, cu::Softmax{true, x_, out_});
    Time("DiffSoftmax log", 3, cu::DiffSoftmax{true, x_, y_, out_});
    Time("Normalize", 2, cu::Normalize{{cols_}, x_, out_});
    Time("DiffNormalize", 3, cu::DiffNormalize{{cols_}, x_, y_, out_});
    Time("RowDots", 2, cu::RowDots{1, x_, y_, 0, Column()});
  }

  void Channels() {
    const CuConstVectorView v = RowOf(y_.View());
    const CuVectorView first = RowOf(out_.View(), 0);
    const CuVectorView second = RowOf(out_.View(), 1);
    Time("ChannelMoments", 1, cu::ChannelMoments{{cols_}, x_, first, second});
    Time("ChannelAffine", 2, cu::ChannelAffine{{cols_}, x_, v, v, v, out_});
    Time("ChannelSums", 2, cu::ChannelSums{{cols_}, x_, y_, v, 0, first, second});
    Time("DiffChannelNorm", 3, cu::DiffChannelNorm{{cols_}, x_, y_, v, v, v, v, out_});
  }

  void Gathers() {
    const CuArray<int32> starts(Iota(std::max(rows_, cols_) + 1));
    const CuArray<int32> rows = Permutation(rows_);
    const CuArray<int32> cols = Permutation(cols_);
    Time("CopyRows", 2, cu::CopyRows{.in = {x_, rows}, .out = out_});
    Time("MixRows", 2,
         cu::MixRows{.in = x_, .lines = {starts.View().Range(0, rows_ + 1), rows}, .out = out_});
    Time("MixColumns", 2, cu::MixColumns{x_, {starts.View().Range(0, cols_ + 1), cols}, out_});
    const cu::AxisIndices axis{cols.View().AsRows(rows_), cols_};
    Time("GatherAxis", 2, cu::GatherAxis{axis, x_, out_});
    Time("ScatterAxis", 2, cu::ScatterAxis{axis, x_, out_});
    // Random floats serve as bytes, and as steps and minimums too.
    const auto *bytes = reinterpret_cast<const uint8 *>(x_.View().data);
    Time("GatherQuantizedRows", 1.25,
         cu::GatherQuantizedRows{{bytes, rows_, cols_ + 8, cols_ + 8}, rows, out_});
  }

  void Reductions() {
    using enum cu::ReduceOp;
    constexpr int32 kLength = 128;
    std::vector<IndexRange> host_ranges;
    std::vector<IndexRange> host_covers;
    for (int32 i = 0; i * kLength < rows_; ++i) {
      host_ranges.push_back({i * kLength, std::min((i + 1) * kLength, rows_)});
      host_covers.resize(host_ranges.back().end, {i, i + 1});
    }
    const CuArray<IndexRange> ranges(host_ranges);
    const CuArray<IndexRange> covers(host_covers);
    const auto pooled = [&](CuMatrix &matrix) {
      return matrix.View().RowRange(0, static_cast<int32>(ranges.Size()));
    };
    const cu::ReduceShape kept{1, false, {cols_}};
    const cu::ReduceShape reduced{1, true, {cols_}};
    for (const auto &[name, op] :
         {std::pair{"sum", kSum}, {"max", kMax}, {"stddev", kStddev}, {"logsumexp", kLogSumExp}}) {
      Time(fmt::format("Reduce {} over time", name), 1,
           cu::Reduce{op, kept, ranges, x_, pooled(out_)});
      Time(fmt::format("Reduce {} over a row", name), 1, cu::Reduce{op, reduced, {}, x_, Column()});
      Time(fmt::format("DiffReduce {} over time", name), op == kSum ? 1 : 2,
           cu::DiffReduce{op, kept, ranges, x_, pooled(y_), pooled(y_), out_});
    }
    CuMatrix variance(pooled(y_));
    Time("RangeMoments", 1, cu::RangeMoments{ranges, x_, pooled(out_), variance});
    Time("DiffRangeMoments", 2,
         cu::DiffRangeMoments{ranges, covers, x_, pooled(y_), pooled(y_), pooled(y_), out_});
  }

  void Lstm() {
    const int32 cells = cols_ / 5;
    const auto blocks = [&](CuMatrix &matrix, int32 count) {
      return matrix.View().ColRange(0, count * cells);
    };
    const CuView peepholes = blocks(y_, 1).RowRange(0, 3);
    Time("LstmCell", 7.0 * cells / cols_, cu::LstmCell{peepholes, blocks(x_, 5), blocks(out_, 2)});
    Time("DiffLstmCell", 12.0 * cells / cols_,
         cu::DiffLstmCell{peepholes, blocks(x_, 5), blocks(y_, 2), blocks(out_, 5)});
  }

 private:
  CuView Column() { return out_.View().Reshaped(1).RowRange(0, rows_); }

  void Time(std::string_view name, double matrices, const cu::Kernel &kernel) {
    table_.Row(
        name, [&] { return CopyYardstick(rows_, cols_).Rate(matrices, [&] { cu::Run(kernel); }); });
  }

  int32 rows_;
  int32 cols_;
  Table table_{fmt::format("kernels on {} x {}", rows_, cols_)};
  CuMatrix x_ = RandomMatrix(rows_, cols_);
  CuMatrix y_ = RandomMatrix(rows_, cols_);
  CuMatrix out_{rows_, cols_};
};

}  // namespace

void Kernels() {
  for (const auto &[rows, cols] : {std::pair{UsingGpu() ? 131072 : 16384, 1536}, {1400, 128}}) {
    KernelRows kernels(rows, cols);
    kernels.Elementwise();
    kernels.Rowwise();
    kernels.Channels();
    kernels.Gathers();
    kernels.Reductions();
    kernels.Lstm();
  }
}

}  // namespace nnetkit::bench
