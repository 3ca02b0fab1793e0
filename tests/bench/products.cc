// Matrix products, at the shapes of the benchmark networks. Rates count the multiplications of the
// direct form, so Winograd can exceed the processor's peak.

#include <fmt/format.h>

#include <numeric>

#include "cudamatrix/device.h"
#include "cudamatrix/kernels.h"
#include "tests/bench/bench.h"

namespace nnetkit::bench {
namespace {

std::string Rate(double multiplications, const Work &work) {
  return fmt::format("{:9.1f} GFLOP/s", 2 * multiplications / Seconds(work) / 1e9);
}

std::string FusedProduct(int32 rows, int32 num_taps, int32 in_dim, int32 out_dim) {
  const CuMatrix in = RandomMatrix(rows + num_taps, in_dim);
  const CuMatrix weights = RandomMatrix(out_dim, num_taps * in_dim);
  const CuMatrix addend = RandomMatrix(rows, out_dim);
  CuMatrix out(rows, out_dim);
  std::vector<int32> counting(rows + num_taps);
  std::iota(counting.begin(), counting.end(), 0);
  const CuArray<int32> indices(counting);
  std::vector<MappedRows> taps(num_taps);
  for (int32 i = 0; i < num_taps; ++i) taps[i] = {in, indices.View().Range(i, rows)};
  const bool joins = out_dim >= 2 * in_dim;  // As the planner has it.
  const auto prepared = cu::PrepareWeights(
      weights, std::vector(joins ? 1 : num_taps, joins ? num_taps * in_dim : in_dim));
  const CuConstVectorView column = RowOf(addend.View());
  const cu::Product product = {
      taps, weights, prepared.get(), {column, true, column, column, {addend}}, out};
  return Rate(static_cast<double>(weights.View().Size()) * rows, [&] { cu::Run(product); });
}

std::string General(int32 rows, int32 depth, int32 cols, bool transpose_a) {
  const CuMatrix a = transpose_a ? RandomMatrix(depth, rows) : RandomMatrix(rows, depth);
  const CuMatrix b = RandomMatrix(depth, cols);
  CuMatrix out(rows, cols);
  return Rate(static_cast<double>(a.View().Size()) * cols,
              [&] { cu::Run(cu::MatMul{.a = a, .transpose_a = transpose_a, .b = b, .out = out}); });
}

}  // namespace

void Products() {
  const int32 rows = UsingGpu() ? 131072 : 1536;
  Table table(fmt::format("products, {} rows", rows));
  constexpr std::array<int32, 3> kShapes[] = {{2, 1536, 160}, {2, 160, 1536}, {2, 768, 96},
                                              {2, 96, 768},   {3, 512, 512},  {1, 512, 1500},
                                              {1, 256, 6024}};
  for (const auto &shape : kShapes) {
    table.Row(fmt::format("{} x {} to {}, with an epilogue", shape[0], shape[1], shape[2]),
              [&] { return FusedProduct(rows, shape[0], shape[1], shape[2]); });
  }
  table.Row("general, 1536 to 1536", [&] { return General(rows, 1536, 1536, false); });
  table.Row("general, 128 to 384", [&] { return General(rows, 128, 384, false); });
  table.Row("gradient of 128 x 384 weights", [&] { return General(128, rows, 384, true); });
}

}  // namespace nnetkit::bench
