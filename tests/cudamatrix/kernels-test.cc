#include <catch2/catch.hpp>
#include <cmath>
#include <cstring>

#include "tests/cudamatrix/trial.h"

namespace nnetkit::test {
namespace {

using enum cu::Activation;

constexpr float kInf = HUGE_VALF;

void CheckShapes(const std::function<void(Trial &, int32, int32)> &body, double tolerance = 1e-5) {
  for (const Shape shape : kShapes) {
    CAPTURE(shape.rows, shape.cols);
    CheckKernels([&](Trial &t) { body(t, shape.rows, shape.cols); }, tolerance);
  }
}

TEST_CASE("Elementwise kernels match their references", "[kernels]") {
  CheckShapes([](Trial &t, int32 rows, int32 cols) {
    const CuView a = t.Random(rows, cols);
    const CuView b = t.Random(rows, cols);
    t.Run(cu::Fill{2.5, t.Output(rows, cols)});
    t.Run(cu::Axpby{.in = t.RandomVector(cols).AsRows(rows), .out = t.Output(rows, cols)});
    for (const float beta : {0.0f, -0.5f}) {
      t.Run(cu::Axpby{3, a, beta, t.Output(rows, cols, beta)});
      t.Run(cu::Multiply{a, b, beta, t.Output(rows, cols, beta)});
      t.Run(cu::Multiply{a, t.Random(rows, 1), beta, t.Output(rows, cols, beta)});
    }
    for (const cu::Activation function : {kRelu, kSigmoid, kTanh, kExp}) {
      const CuView y = t.Random(rows, cols);
      const CuView deriv = t.Random(rows, cols);
      t.Run(cu::Activate{function, y, y});
      t.Run(cu::DiffActivate{function, y, deriv, deriv});
    }
  });
}

TEST_CASE("Activations hold for all floats", "[kernels]") {
  CheckKernels([](Trial &t) {
    const CuView x = t.Choice(
        3, 70,
        {-kInf, -3e38f, -200, -104, -88, -19, -1e-20f, 0, 19, 88, 89, 105, 3e38f, kInf, NAN});
    for (const cu::Activation function : {kRelu, kSigmoid, kTanh, kExp})
      t.Run(cu::Activate{function, x, t.Output(3, 70)});
  });
}

TEST_CASE("Row kernels match their references", "[kernels]") {
  CheckShapes([](Trial &t, int32 rows, int32 cols) {
    for (const bool log : {false, true}) {
      const CuView y = t.Random(rows, cols, 1e4, 3);
      const CuView deriv = t.Random(rows, cols);
      t.Run(cu::Softmax{log, y, y});
      t.Run(cu::DiffSoftmax{log, y, deriv, deriv});
      const float beta = log ? 2 : 0;
      t.Run(cu::RowDots{0.5, t.Random(rows, cols), deriv, beta, t.Output(rows, 1, beta)});
    }
  });
}

TEST_CASE("Softmax takes minus infinity, and passes NaN on", "[kernels]") {
  CheckKernels([](Trial &t) {
    for (const bool log : {false, true}) {
      t.Run(cu::Softmax{log, t.Choice(4, 37, {-kInf, -500, 0, 1}), t.Output(4, 37)});
      t.Run(cu::Softmax{log, t.Choice(9, 3, {NAN, 0, 1}), t.Output(9, 3)});
    }
  });
}

TEST_CASE("Normalize matches its reference", "[kernels]") {
  CheckShapes([](Trial &t, int32 rows, int32 dim) {
    if (dim == 0) return;
    for (const int32 blocks : {1, 3}) {
      const cu::NormalizeOptions options{dim, 0.5, blocks > 1};
      const int32 in_cols = blocks * dim;
      const int32 out_cols = blocks * options.OutputBlockDim();
      // The last two are below the floor.
      for (const float mean : {3.0f, 1e4f, 1e-12f, 0.0f}) {
        const CuView x = t.Random(rows, in_cols, mean, std::min(mean, 1.0f));
        t.Run(cu::DiffNormalize{options, x, t.Random(rows, out_cols), t.Output(rows, in_cols)});
        t.Run(cu::Normalize{options, x, blocks == 1 ? x : t.Output(rows, out_cols)});
      }
    }
  });
}

struct ChannelCase {
  cu::ChannelLayout layout;
  int32 rows;
  int32 repeats;
};

TEST_CASE("Channel kernels match their references", "[kernels]") {
  for (const ChannelCase &c : std::initializer_list<ChannelCase>{{{5, 1}, 0, 1},
                                                                 {{1, 1}, 1, 1},
                                                                 {{7, 1}, 300, 1},
                                                                 {{36, 1}, 9, 1},
                                                                 {{3, 1}, 4, 5},
                                                                 {{5, 3}, 11, 2},
                                                                 {{3, 67}, 5, 2},
                                                                 {{2, 1100}, 2, 1},
                                                                 {{10, 1}, 2, 230},
                                                                 {{2051, 1}, 2, 1}}) {
    const int32 channels = c.layout.channels;
    const int32 cols = channels * c.layout.inner * c.repeats;
    CAPTURE(channels, c.rows, cols);
    CheckKernels(
        [&](Trial &t) {
          const CuView x = t.Random(c.rows, cols, 1e4);
          const CuView dy = t.Random(c.rows, cols);
          const CuVectorView center = t.RandomVector(channels, 1e4);
          const auto vector = [&] { return t.RandomVector(channels); };
          const auto output = [&] { return RowOf(t.Output(1, channels)); };
          t.Run(cu::ChannelMoments{c.layout, x, output(), output()});
          t.Run(cu::ChannelSums{c.layout, dy, x, center, 0, output(), output()});
          t.Run(cu::ChannelSums{.layout = c.layout, .a = dy, .beta = 2, .sum = vector()});
          t.Run(cu::ChannelSums{.layout = c.layout, .a = dy, .b = dy, .beta = 1, .dot = vector()});
          t.Run(cu::ChannelAffine{.layout = c.layout, .in = dy, .offset = vector(), .out = dy});
          t.Run(cu::DiffChannelNorm{c.layout, x, dy, center, vector(), vector(), vector(), dy});
          t.Run(cu::ChannelAffine{c.layout, x, center, vector(), vector(), x});
        },
        3e-5);
  }
}

TEST_CASE("Sums over many rows stay accurate when they are shared among threads", "[kernels]") {
  CheckKernels([](Trial &t) {
    const CuView x = t.Random(7000, 20, 1e4);
    t.Run(cu::Fill{1e4 + 50, x.RowRange(0, 1)});  // The worst choice for a pivot.
    t.Run(cu::ChannelMoments{{20}, x, t.RandomVector(20), t.RandomVector(20)});
    t.Run(cu::ChannelSums{.layout = {20}, .a = x, .sum = t.RandomVector(20)});
    t.Run(cu::Axpby{2, x, 1, x});
  });
}

TEST_CASE("Row gathers match their references", "[kernels]") {
  CheckShapes([](Trial &t, int32 rows, int32 cols) {
    const CuView in = t.Random(6, cols);
    std::vector<int32> starts{0};
    for (const int32 length : t.RandomIndices(rows, 0, 4)) starts.push_back(starts.back() + length);
    const cu::SparseLines plain{t.Array(starts), t.Array(t.RandomIndices(starts.back(), 0, 6))};
    const cu::SparseLines weighted{plain.starts, plain.sources, t.RandomVector(starts.back())};
    std::vector<int32> targets;
    for (int32 r = rows; r > 0; --r) targets.push_back(2 * r - 1);

    for (const float beta : {0.0f, 1.0f, -2.0f}) {
      const MappedRows mapped{in, t.Array(t.RandomIndices(rows, kNoRow, 6))};
      t.Run(cu::CopyRows{0.5, mapped, beta, t.Output(rows, cols, beta)});
      t.Run(cu::MixRows{0.5, in, weighted, {}, beta, t.Output(rows, cols, beta)});
      t.Run(cu::MixRows{1, in, plain, t.Array(targets), beta, t.Random(2 * rows, cols)});
    }
    t.Run(cu::CopyRows{.in = {t.Random(rows, cols)}, .out = t.Output(rows, cols)});
    t.Run(cu::MixColumns{t.Random(5, 6), weighted, t.Output(5, rows)});

    std::vector<uint8> table;
    for (const float step : {0.5f, 0.01f, 0.0f}) {
      for (const int32 byte : t.RandomIndices(cols, 0, 256)) table.push_back(byte);
      const float tail[] = {step, -3};
      table.resize(table.size() + sizeof tail);
      std::memcpy(&table[table.size() - sizeof tail], tail, sizeof tail);
    }
    t.Run(cu::GatherQuantizedRows{{t.Array(table).data, 3, cols + 8, cols + 8},
                                  t.Array(t.RandomIndices(rows, 0, 3)),
                                  t.Output(rows, cols)});
  });
}

TEST_CASE("Axis gathers match their references", "[kernels]") {
  const int32 rows = GENERATE(0, 5);
  const int32 inner = GENERATE(1, 19);
  const int32 stride = GENERATE(0, 6);  // Shared indices, or each row's own.
  CheckKernels([&](Trial &t) {
    const cu::AxisIndices axis{
        {t.Array(t.RandomIndices(30, -1, 4)).data, rows, 6, stride}, 4, inner};
    t.Run(cu::GatherAxis{axis, t.Random(rows, 3 * 4 * inner), t.Output(rows, 3 * 6 * inner)});
    t.Run(cu::ScatterAxis{axis, t.Random(rows, 3 * 6 * inner), t.Output(rows, 3 * 4 * inner)});
  });
}

TEST_CASE("The LSTM cell matches its reference", "[kernels]") {
  CheckShapes([](Trial &t, int32 rows, int32 cols) {
    const int32 cells = cols % 100 + 1;
    for (const int32 masks : {0, 3}) {
      const CuView peepholes = t.Random(3, cells);
      const CuView in = t.Random(rows, 5 * cells + masks);
      t.Run(cu::LstmCell{peepholes, in, t.Output(rows, 2 * cells)});
      t.Run(cu::DiffLstmCell{peepholes, in, t.Random(rows, 2 * cells), t.Output(rows, in.cols)});
    }
  });
}

TEST_CASE("The optimiser's kernels match their references everywhere", "[kernels]") {
  const auto rule = GENERATE(cu::UpdateRule::kAdam, cu::UpdateRule::kSgd, cu::UpdateRule::kNatural);
  CheckKernels([&](Trial &t) {
    std::vector<cu::ParameterRun> runs;
    for (const int32 size : {1, 67, 16, 1101}) {
      const auto values = [&](float mean) { return t.RandomVector(size, mean).data; };
      runs.push_back({values(0), values(0), values(0), values(2), size, size == 1 ? 0 : 1});
    }
    const auto device_runs = t.Array(runs);
    const auto groups = t.Array<cu::ParameterGroup>({{{0, 1}, 2, 0, 0}, {{1, 4}, 1, 0.5f, 0.3f}});
    const CuVectorView squares = t.RandomVector(4);
    const CuVectorView factors = t.RandomVector(2);
    CuArray<cu::FailedSteps> failed(std::vector<cu::FailedSteps>(1));
    t.Run(cu::ProposeChanges{rule, device_runs, groups, 0.1f, 0.5f, 3, 0.9f, 0.99f, 1e-3f, 2,
                             squares});
    t.Run(cu::BoundChanges{groups, squares, 0.2f, 0, factors, failed});
    t.Run(cu::ApplyChanges{device_runs, factors, -2});
  });
}

TEST_CASE("MatMul matches its reference everywhere", "[kernels]") {
  const int32 rows = GENERATE(0, 1, 7);
  const int32 depth = GENERATE(0, 1, 13);
  CAPTURE(rows, depth);
  CheckKernels([&](Trial &t) {
    for (const int32 form : {0, 1, 2, 3}) {
      const bool transpose_a = form >= 2;
      const bool transpose_b = form % 2 == 1;
      const float beta = form == 0 || form == 3 ? 0 : 0.5;
      t.Run(cu::MatMul{transpose_a ? t.Random(depth, rows) : t.Random(rows, depth), transpose_a,
                       transpose_b ? t.Random(5, depth) : t.Random(depth, 5), transpose_b, 2, beta,
                       t.Output(rows, 5, beta)});
    }
    t.Run(cu::MatMul{.a = t.RandomVector(depth).AsRows(rows),
                     .b = t.Random(depth, 5),
                     .out = t.Output(rows, 5)});
  });
}

TEST_CASE("Product matches its reference everywhere", "[kernels]") {
  // On a GPU, the first multiplies before it gathers, and the second after.
  const auto widths = GENERATE(Shape{33, 6}, Shape{5, 18});
  const int32 rows = GENERATE(0, 11);
  const int32 num_taps = GENERATE(1, 3);
  const int32 width = widths.rows;
  const int32 cols = widths.cols;
  CAPTURE(width, rows, num_taps);
  CheckKernels([&](Trial &t) {
    const auto mapped = [&](CuConstView source) {
      return MappedRows{source, t.Array(t.RandomIndices(rows, kNoRow, source.rows))};
    };
    const auto run = [&](const std::vector<MappedRows> &taps, const cu::Epilogue &epilogue,
                         CuView out) {
      t.Run(cu::Product{.taps = taps,
                        .weights = t.Random(cols, width * static_cast<int32>(taps.size())),
                        .epilogue = epilogue,
                        .out = out});
    };
    const CuView source = t.Random(12, width);
    std::vector<MappedRows> taps;
    for (int32 i = 0; i < num_taps; ++i) taps.push_back(mapped(source));

    run(taps, {}, t.Output(rows, cols));
    run(taps,
        {t.RandomVector(cols), true, t.RandomVector(cols), t.RandomVector(cols),
         mapped(t.Random(4, cols)), 0.66f},
        t.Output(rows, cols));
    for (const bool relu : {false, true}) {
      const CuView out = t.Random(rows, cols);
      run(taps, {.bias = t.RandomVector(cols), .relu = relu, .addend = {out}, .addend_scale = 2},
          out);
    }
    run({{t.Random(rows, width)}}, {.bias = t.RandomVector(cols)}, t.Output(rows, cols));
    run({mapped(source), {t.Random(rows, width)}}, {.relu = true}, t.Output(rows, cols));
  });
}

}  // namespace
}  // namespace nnetkit::test
