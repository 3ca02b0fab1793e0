// Chooses how a product is done: in int8 or bfloat16, by Winograd, directly from packed weights,
// or by OpenBLAS.

#include "cudamatrix/cpu/product.h"

#include <cblas.h>

#include <algorithm>
#include <mutex>

#include "cudamatrix/cpu/kernels.h"
#include "cudamatrix/cpu/low-precision-product.h"
#include "cudamatrix/cpu/product-blocks.h"
#include "cudamatrix/cpu/product-tiles.h"

namespace nnetkit::cpu {
namespace {

/// Below these sizes, Winograd's transforms cost more than they save.
constexpr int32 kFewestWinogradRows = 192;
constexpr int32 kNarrowestWinograd = 48;
/// With fewer rows than this, packing a matrix for one use does not pay.
constexpr int32 kFewestPackedRows = 12;
/// A right-hand side is packed this many values at a time, so that it is still cached when used.
constexpr int32 kPackedAtOnce = 1 << 17;
constexpr int32 kFewestFinerOutputs = 256;
/// A row's 16-bit codes share one norm, which leaves each of this many about 10 bits.
constexpr int32 kMostFinerInputs = 4096;

struct PackedWeights final : cu::PreparedWeights {
  explicit PackedWeights(CuConstView weights)
      : PreparedWeights(CuMatrix::ShapeOnly(weights.rows, weights.cols)),
        packed(weights, true, 1, PackedMatrix::Uses::kMany) {}

  PackedMatrix packed;
  /// Winograd's last bits depend on a row's neighbours, and a later rounding would magnify that.
  bool may_use_winograd = ActiveDevice().precision == Precision::kFp32;
};

bool SuitsWinograd(const cu::Product &product) {
  return product.out.rows >= kFewestWinogradRows &&
         std::min(product.out.cols, product.taps[0].matrix.cols) >= kNarrowestWinograd;
}

void RunInOpenBlas(const cu::MatMul &matmul, int32 depth) {
  static std::once_flag single_threaded;  // Its threads would compete with the pool's.
  std::call_once(single_threaded, [] {
    if (openblas_get_num_threads() > 1) openblas_set_num_threads(1);
  });
  const auto form = [](bool transpose) { return transpose ? CblasTrans : CblasNoTrans; };
  const auto leading = [](CuConstView matrix) {
    return static_cast<blasint>(std::max<int64>({matrix.stride, matrix.cols, 1}));
  };
  cblas_sgemm(CblasRowMajor, form(matmul.transpose_a), form(matmul.transpose_b), matmul.out.rows,
              matmul.out.cols, depth, matmul.alpha, matmul.a.data, leading(matmul.a), matmul.b.data,
              leading(matmul.b), matmul.beta, matmul.out.data, leading(matmul.out));
}

/// A gradient a^T b packs all of b, and reads a in place. So the narrower should be b, if the sum
/// is long enough to pay for transposing the result.
bool SuitsSwapping(const cu::MatMul &matmul, int32 depth) {
  return matmul.transpose_a && !matmul.transpose_b && matmul.out.cols >= 2 * matmul.out.rows &&
         matmul.out.rows % GetTileShape().lanes == 0 && depth >= 8 * matmul.out.rows;
}

void RunSwapped(const cu::MatMul &matmul) {
  CuMatrix swapped(matmul.out.cols, matmul.out.rows, Init::kUndefined);
  CuMatrix product(matmul.out.rows, matmul.out.cols, Init::kUndefined);
  cpu::Run(cu::MatMul{.a = matmul.b, .transpose_a = true, .b = matmul.a, .out = swapped});
  cpu::Run(cu::Transpose{swapped, product});
  cpu::Run(cu::Axpby{matmul.alpha, product, matmul.beta, matmul.out});
}

}  // namespace

void Run(const cu::Product &product) {
  if (product.out.Empty()) return;
  if (const auto *converted = dynamic_cast<const LowPrecisionWeights *>(product.prepared))
    return Multiply(product, *converted);
  const auto *prepared = dynamic_cast<const PackedWeights *>(product.prepared);
  const PackedMatrix for_one_use = prepared ? PackedMatrix() : PackedMatrix(product.weights, true);
  const auto groups = (!prepared || prepared->may_use_winograd) && SuitsWinograd(product)
                          ? GroupRows(product.taps, product.out.rows)
                          : std::nullopt;
  Multiply({.taps = product.taps,
            .weights = prepared ? &prepared->packed : &for_one_use,
            .groups = groups ? &*groups : nullptr,
            .epilogue = product.epilogue,
            .out = product.out});
}

void Run(const cu::MatMul &matmul) {
  if (matmul.out.Empty()) return;
  const int32 depth = matmul.transpose_a ? matmul.a.rows : matmul.a.cols;
  if (matmul.out.rows < kFewestPackedRows || depth == 0) return RunInOpenBlas(matmul, depth);
  if (SuitsSwapping(matmul, depth)) return RunSwapped(matmul);

  const int32 slab = std::max(kPackedAtOnce / matmul.out.cols, 512);
  for (int32 k = 0, count = 0; k < depth; k += count) {
    count = std::min(slab, depth - k);
    const auto cut = [&](CuConstView matrix, bool depth_is_rows) {
      return depth_is_rows ? matrix.RowRange(k, count) : matrix.ColRange(k, count);
    };
    const MappedRows a = {cut(matmul.a, matmul.transpose_a)};
    const PackedMatrix b(cut(matmul.b, !matmul.transpose_b), matmul.transpose_b, matmul.alpha);
    const BaseFloat beta = k == 0 ? matmul.beta : 1;
    Multiply({.taps = {&a, 1},
              .transposed = matmul.transpose_a,
              .weights = &b,
              .epilogue = {.addend = {beta == 0 ? CuView() : matmul.out}, .addend_scale = beta},
              .out = matmul.out});
  }
}

std::unique_ptr<cu::PreparedWeights> PrepareWeights(CuConstView weights,
                                                    std::span<const int32> spans) {
  const Precision precision = ActiveDevice().precision;
  if (precision == Precision::kInt8 && !spans.empty()) {
    std::vector<IndexRange> columns;
    for (int32 first = 0; const int32 width : spans) columns.push_back({first, first += width});
    return cu::PrepareWeights(Quantize(HostMirror(weights).View()), columns);
  }
  if (precision != Precision::kFp32 && !spans.empty())
    return std::make_unique<LowPrecisionWeights>(weights, spans, ChosenDot(precision));
  // Products in 16 bits cost less than in float32, if many outputs share each conversion.
  const std::optional<Dot> finer =
      precision == Precision::kFp32 ? std::nullopt : FinerDot(ChosenDot(precision));
  if (finer && weights.cols > 0 && weights.cols <= kMostFinerInputs &&
      weights.rows >= kFewestFinerOutputs)
    return std::make_unique<LowPrecisionWeights>(weights, std::span(&weights.cols, 1), *finer);
  return std::make_unique<PackedWeights>(weights);
}

}  // namespace nnetkit::cpu

namespace nnetkit::cu {

std::unique_ptr<PreparedWeights> PrepareWeights(const QuantizedWeights &weights,
                                                std::span<const IndexRange> spans) {
  return std::make_unique<cpu::LowPrecisionWeights>(weights, spans,
                                                    cpu::ChosenDot(Precision::kInt8));
}

}  // namespace nnetkit::cu
