// Checks each kernel's shapes once, so that no back end has to.

#include "cudamatrix/kernels.h"

#include <algorithm>

#include <numeric>

#include "cudamatrix/backend.h"
#include "cudamatrix/cu-matrix.h"
#include "matrix/error.h"

namespace nnetkit::cu {
namespace {

/// Requirements on the arguments of one kernel.
class Expect {
 public:
  explicit Expect(const char *kernel) : kernel_(kernel) {}

  template <class T>
  const Expect &Shape(const char *name, View<T, DeviceMemory> view, int64 rows, int64 cols) const {
    if (view.rows != rows || view.cols != cols) {
      Fail("{}: {} is {} x {}, not {} x {}", kernel_, name, view.rows, view.cols, rows, cols);
    }
    return *this;
  }

  const Expect &Like(const char *name, CuConstView view, CuConstView model) const {
    return Shape(name, view, model.rows, model.cols);
  }

  const Expect &Size(const char *name, int64 size, int64 wanted) const {
    if (size != wanted) Fail("{}: the size of {} is {}, not {}", kernel_, name, size, wanted);
    return *this;
  }

  const Expect &Sizes(int64 wanted, std::initializer_list<CuConstVectorView> vectors) const {
    for (const CuConstVectorView vector : vectors) Size("a vector", vector.size, wanted);
    return *this;
  }

  template <class T>
  const Expect &Optional(const char *name, CuSpan<T> span, int64 wanted) const {
    return span.Empty() ? *this : Size(name, span.size, wanted);
  }

  const Expect &Blocks(int64 cols, int64 block) const {
    if (block < 1 || cols % block != 0) {
      Fail("{}: {} columns are not whole blocks of {}", kernel_, cols, block);
    }
    return *this;
  }

  const Expect &Channels(ChannelLayout layout, CuConstView view) const {
    return Blocks(view.cols, int64{layout.channels} * layout.inner);
  }

  /// A row map for no rows is empty too, so with no rows any matrix will do.
  const Expect &Mapped(const char *name, const MappedRows &in, int32 rows, int32 cols) const {
    if (in.rows.Empty() && rows > 0) return Shape(name, in.matrix, rows, cols);
    return Size(name, in.rows.size, rows).Shape(name, in.matrix, in.matrix.rows, cols);
  }

  const Expect &Lines(const SparseLines &lines, int64 count) const {
    return Size("lines", lines.NumLines(), count)
        .Optional("weights", lines.weights, lines.sources.size);
  }

 private:
  const char *kernel_;
};

void Check(const MatMul &k) {
  const int32 rows = k.out.rows;
  const int32 cols = k.out.cols;
  const int32 depth = k.transpose_a ? k.a.rows : k.a.cols;
  Expect("MatMul")
      .Shape("a", k.a, k.transpose_a ? depth : rows, k.transpose_a ? rows : depth)
      .Shape("b", k.b, k.transpose_b ? cols : depth, k.transpose_b ? depth : cols);
}

void Check(const Product &k) {
  const Expect expect("Product");
  int64 depth = 0;
  for (const MappedRows &tap : k.taps) {
    expect.Mapped("a tap", tap, k.out.rows, tap.matrix.cols);
    depth += tap.matrix.cols;
  }
  const Epilogue &e = k.epilogue;
  expect.Shape("weights", k.weights, k.out.cols, depth)
      .Optional("bias", e.bias, k.out.cols)
      .Optional("scale", e.scale, k.out.cols)
      .Optional("offset", e.offset, k.out.cols);
  if (!e.addend.matrix.Empty()) expect.Mapped("addend", e.addend, k.out.rows, k.out.cols);
}

void Check(const Fill & /*kernel*/) {}

void Check(const Axpby &k) { Expect("Axpby").Like("in", k.in, k.out); }

void Check(const Multiply &k) {
  Expect("Multiply")
      .Like("a", k.a, k.out)
      .Shape("b", k.b, k.out.rows, k.b.cols == 1 ? 1 : k.out.cols);
}

void Check(const Activate &k) { Expect("Activate").Like("in", k.in, k.out); }

void Check(const DiffActivate &k) {
  Expect("DiffActivate")
      .Like("out_value", k.out_value, k.in_deriv)
      .Like("out_deriv", k.out_deriv, k.in_deriv);
}

void Check(const Softmax &k) { Expect("Softmax").Like("in", k.in, k.out); }

void Check(const DiffSoftmax &k) {
  Expect("DiffSoftmax")
      .Like("out_value", k.out_value, k.in_deriv)
      .Like("out_deriv", k.out_deriv, k.in_deriv);
}

void CheckNormalize(const Expect &expect, const NormalizeOptions &options, CuConstView in,
                    CuConstView out) {
  expect.Blocks(in.cols, options.block_dim);
  expect.Shape("the output", out, in.rows,
               int64{in.cols / options.block_dim} * options.OutputBlockDim());
}

void Check(const Normalize &k) { CheckNormalize(Expect("Normalize"), k.options, k.in, k.out); }

void Check(const DiffNormalize &k) {
  CheckNormalize(Expect("DiffNormalize").Like("in_value", k.in_value, k.in_deriv), k.options,
                 k.in_deriv, k.out_deriv);
}

void Check(const RowDots &k) {
  Expect("RowDots").Like("b", k.b, k.a).Shape("out", k.out, k.a.rows, 1);
}

void Check(const ChannelMoments &k) {
  Expect("ChannelMoments")
      .Channels(k.layout, k.in)
      .Size("mean", k.mean.size, k.layout.channels)
      .Size("variance", k.variance.size, k.layout.channels);
}

void Check(const ChannelAffine &k) {
  Expect("ChannelAffine")
      .Channels(k.layout, k.in)
      .Like("in", k.in, k.out)
      .Optional("center", k.center, k.layout.channels)
      .Optional("scale", k.scale, k.layout.channels)
      .Optional("offset", k.offset, k.layout.channels);
}

void Check(const ChannelSums &k) {
  Expect("ChannelSums")
      .Channels(k.layout, k.a)
      .Like("b", k.dot.Empty() ? k.a : k.b, k.a)
      .Optional("center", k.center, k.layout.channels)
      .Optional("sum", k.sum, k.layout.channels)
      .Optional("dot", k.dot, k.layout.channels);
}

void Check(const DiffChannelNorm &k) {
  Expect("DiffChannelNorm")
      .Channels(k.layout, k.in_deriv)
      .Like("value", k.value, k.in_deriv)
      .Like("out_deriv", k.out_deriv, k.in_deriv)
      .Optional("center", k.center, k.layout.channels)
      .Optional("scale", k.scale, k.layout.channels)
      .Optional("slope", k.slope, k.layout.channels)
      .Optional("offset", k.offset, k.layout.channels);
}

void Check(const CopyRows &k) { Expect("CopyRows").Mapped("in", k.in, k.out.rows, k.out.cols); }

void Check(const MixRows &k) {
  const bool all_rows = k.targets.Empty() && k.lines.NumLines() > 0;
  Expect("MixRows")
      .Shape("in", k.in, k.in.rows, k.out.cols)
      .Lines(k.lines, all_rows ? k.out.rows : k.targets.size);
}

void Check(const MixColumns &k) {
  Expect("MixColumns").Shape("in", k.in, k.out.rows, k.in.cols).Lines(k.lines, k.out.cols);
}

void CheckAxis(const Expect &expect, const AxisIndices &axis, CuConstView in, CuConstView out) {
  expect.Blocks(in.cols, int64{axis.size} * axis.inner);
  expect.Shape("indices", axis.indices, in.rows, axis.indices.cols)
      .Shape("the output", out, in.rows, int64{in.cols / axis.size} * axis.indices.cols);
}

void Check(const GatherAxis &k) { CheckAxis(Expect("GatherAxis"), k.axis, k.in, k.out); }

void Check(const ScatterAxis &k) {
  CheckAxis(Expect("ScatterAxis"), k.axis, k.in_deriv, k.out_deriv);
}

void Check(const GatherQuantizedRows &k) {
  Expect("GatherQuantizedRows")
      .Shape("table", k.table, k.table.rows, int64{k.out.cols} + 2 * int64{sizeof(float)})
      .Size("rows", k.rows.size, k.out.rows);
}

template <class K>
void CheckReduce(const Expect &expect, const K &k, CuConstView in, CuConstView out) {
  const int64 kept = k.shape.NumKept();
  const int64 cols = IsWeighted(k.op) ? kept + 1 : kept * k.shape.NumReduced();
  expect.Shape("the input", in, in.rows, cols)
      .Shape("the output", out, k.ranges.Empty() ? in.rows : k.ranges.size, kept);
}

void Check(const Reduce &k) { CheckReduce(Expect("Reduce"), k, k.in, k.out); }

void Check(const DiffReduce &k) {
  const Expect expect("DiffReduce");
  CheckReduce(expect, k, k.in_deriv, k.out_deriv);
  if (k.op == ReduceOp::kSum || k.op == ReduceOp::kMean) return;
  expect.Like("in_value", k.in_value, k.in_deriv).Like("out_value", k.out_value, k.out_deriv);
}

void Check(const RangeMoments &k) {
  Expect("RangeMoments")
      .Shape("mean", k.mean, k.ranges.size, k.in.cols)
      .Like("variance", k.variance, k.mean);
}

void Check(const DiffRangeMoments &k) {
  Expect("DiffRangeMoments")
      .Size("covers", k.covers.size, k.in_deriv.rows)
      .Like("in_value", k.in_value, k.in_deriv)
      .Shape("mean", k.mean, k.ranges.size, k.in_deriv.cols)
      .Like("mean_deriv", k.mean_deriv, k.mean)
      .Like("variance_deriv", k.variance_deriv, k.mean);
}

void CheckLstm(const Expect &expect, CuConstView peepholes, CuConstView in, CuConstView out) {
  const int64 cells = peepholes.cols;
  expect.Shape("peepholes", peepholes, 3, cells)
      .Shape("the input", in, in.rows, 5 * cells + (in.cols > 5 * cells ? 3 : 0))
      .Shape("the output", out, in.rows, 2 * cells);
}

void Check(const LstmCell &k) { CheckLstm(Expect("LstmCell"), k.peepholes, k.in, k.out); }

void Check(const DiffLstmCell &k) {
  CheckLstm(Expect("DiffLstmCell").Like("in_value", k.in_value, k.in_deriv), k.peepholes,
            k.in_deriv, k.out_deriv);
}

void Check(const AddSparse &k) { Expect("AddSparse").Lines(k.lines, k.out.rows); }

void Check(const ArgMax &k) { Expect("ArgMax").Size("out", k.out.size, k.in.rows); }

void Check(const ProposeChanges &k) { Expect("ProposeChanges").Sizes(k.runs.size, {k.squares}); }

void Check(const BoundChanges &k) {
  Expect("BoundChanges").Sizes(k.groups.size, {k.factors}).Size("failed", k.failed.size, 1);
}

void Check(const ApplyChanges &k) {
  if (k.factors.Empty()) Expect("ApplyChanges").Size("runs", k.runs.size, 0);
}

void Check(const OrthonormalStep &k) {
  Expect("OrthonormalStep")
      .Shape("gram", k.gram, k.out.rows, k.out.rows)
      .Shape("row_squares", k.row_squares, k.out.rows, 1)
      .Like("out", k.out, k.gram);
}

void Check(const Expect &expect, const Trellis &trellis, int64 num_totals) {
  expect.Size("totals", num_totals, trellis.graphs.size)
      .Size("slices", trellis.slices.size, trellis.scores.rows + trellis.graphs.size)
      .Size("entering", trellis.entering.Size(), trellis.final_weights.size)
      .Size("leaving", trellis.leaving.Size(), trellis.final_weights.size)
      .Size("backward", trellis.backward.size, trellis.forward.size);
}

void Check(const SweepTrellis &k) { Check(Expect("SweepTrellis"), k.trellis, k.totals.size); }

void Check(const TrellisPosteriors &k) {
  Check(Expect("TrellisPosteriors").Like("out", k.out, k.trellis.scores), k.trellis, k.totals.size);
}

void Check(const SumLeakyHmm &k) {
  Expect("SumLeakyHmm")
      .Size("totals", k.totals.size, k.sequences.size)
      .Size("entering", k.hmm.entering.Size(), k.hmm.initial.size)
      .Size("leaving", k.hmm.leaving.Size(), k.hmm.initial.size)
      .Size("emitting", k.hmm.emitting.Size(), k.scores.cols)
      .Like("posteriors", k.posteriors.Empty() ? k.scores : k.posteriors, k.scores);
}

void Check(const FinishMmiDeriv &k) {
  Expect("FinishMmiDeriv")
      .Like("scores", k.scores, k.deriv)
      .Like("numerator", k.numerator, k.deriv)
      .Optional("row_weights", k.row_weights, k.deriv.rows);
}

void Check(const MergeMoments &k) {
  Expect("MergeMoments").Sizes(k.mean.size, {k.variance, k.other_mean, k.other_variance});
}

Expect ExpectScaling(const char *kernel, const NormScaling &scaling, int64 size) {
  return Expect(kernel)
      .Optional("variance", scaling.variance, size)
      .Optional("gain", scaling.gain, size);
}

void Check(const NormScale &k) { ExpectScaling("NormScale", k.scaling, k.scale.size); }

void Check(const NormGradient &k) {
  ExpectScaling("NormGradient", k.scaling, k.sum.size)
      .Sizes(k.sum.size, {k.dot, k.gain_gradient, k.bias_gradient});
}

void Check(const NormDerivTerms &k) {
  ExpectScaling("NormDerivTerms", k.scaling, k.dot_to_slope.size)
      .Sizes(k.dot_to_slope.size, {k.sum_to_offset});
}

void Check(const FinishMoments &k) { Expect("FinishMoments").Like("variance", k.variance, k.mean); }

void Check(const DiffFinishMoments &k) {
  Expect("DiffFinishMoments")
      .Like("out_value", k.out_value, k.in_deriv)
      .Like("out_deriv", k.out_deriv, k.in_deriv);
}

void Check(const MomentsFromSums &k) {
  Expect("MomentsFromSums").Shape("out", k.out, k.sums.rows, int64{k.sums.cols} - 1 + k.log_counts);
}

void Check(const DiffMomentsFromSums &k) {
  Expect("DiffMomentsFromSums")
      .Like("sums_deriv", k.sums_deriv, k.sums)
      .Shape("log_count_deriv", k.log_count_deriv, k.sums.rows, k.log_count_deriv.cols)
      .Shape("moment_deriv", k.moment_deriv, k.sums.rows, k.sums.cols - 1);
}

void Check(const DrawMask &k) { Expect("DrawMask").Size("keys", k.keys.size, k.out.rows); }

void Check(const ClampSize &k) { Expect("ClampSize").Like("in", k.in, k.out); }

void Check(const ClipFactors &k) {
  Expect("ClipFactors")
      .Shape("squares", k.squares, k.squares.rows, 1)
      .Optional("zeroing_thresholds", k.zeroing_thresholds, k.squares.rows);
}

void Check(const RepeatRowMaps &k) {
  Expect("RepeatRowMaps")
      .Blocks(k.out.cols, k.patterns.cols)
      .Size("out", k.out.rows, k.patterns.rows);
  if (!k.frames.Empty()) Expect("RepeatRowMaps").Size("frames", k.frames.size, k.Rows());
}

void Check(const ExpandRuns &k) {
  if (k.runs.Empty()) Expect("ExpandRuns").Size("out", k.out.size, 0);
}

void Check(const Transpose &k) { Expect("Transpose").Shape("in", k.in, k.out.cols, k.out.rows); }

/// BLAS cannot repeat a row, so such an operand is written out.
void RunMatMul(MatMul matmul) {
  CuMatrix a;
  CuMatrix b;
  if (matmul.a.RepeatsRows()) matmul.a = a = CuMatrix(matmul.a);
  if (matmul.b.RepeatsRows()) matmul.b = b = CuMatrix(matmul.b);
  ActiveBackend().Run(matmul);
}

}  // namespace

void Run(const Kernel &kernel) {
  std::visit([](const auto &k) { Check(k); }, kernel);
  if (const auto *matmul = std::get_if<MatMul>(&kernel)) return RunMatMul(*matmul);
  ActiveBackend().Run(kernel);
}

std::unique_ptr<PreparedWeights> PrepareWeights(CuConstView weights, std::span<const int32> spans) {
  if (!spans.empty())
    Expect("PrepareWeights")
        .Size("spans", std::reduce(spans.begin(), spans.end(), int64{0}), weights.cols);
  return ActiveBackend().PrepareWeights(weights, spans);
}

ReduceShape ReduceShape::Of(std::span<const int32> sizes, std::span<const int32> reduced_axes) {
  ReduceShape shape;
  for (int32 axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] == 1) continue;
    const bool reduced = std::ranges::find(reduced_axes, axis) != reduced_axes.end();
    if (shape.num_axes == 0) shape.first_is_reduced = reduced;
    if (shape.num_axes > 0 && shape.IsReduced(shape.num_axes - 1) == reduced) {
      shape.sizes[shape.num_axes - 1] *= sizes[axis];
    } else {
      assert(shape.num_axes < kMaxAxes);
      shape.sizes[shape.num_axes++] = sizes[axis];
    }
  }
  return shape;
}

}  // namespace nnetkit::cu
