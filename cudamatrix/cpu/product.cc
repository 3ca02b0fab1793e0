// Chooses how a product is done: by Winograd, directly from packed weights, or by OpenBLAS.

#include "cudamatrix/cpu/product.h"

#include <cblas.h>

#include <algorithm>
#include <mutex>

#include "cudamatrix/cpu/product-blocks.h"

namespace nnetkit::cpu {
namespace {

/// Below these sizes, Winograd's transforms cost more than they save.
constexpr int32 kFewestWinogradRows = 192;
constexpr int32 kNarrowestWinograd = 64;
/// With fewer rows than this, packing a matrix for one use does not pay.
constexpr int32 kFewestPackedRows = 12;
/// A right-hand side is packed this many values at a time, so that it is still cached when used.
constexpr int32 kPackedAtOnce = 1 << 17;

/// Each form is made when it is first wanted, so a short job packs only what it uses.
class PackedWeights final : public cu::PreparedWeights {
 public:
  explicit PackedWeights(CuConstView weights) : weights_(weights) {}

  const PackedMatrix &Direct() const {
    std::call_once(direct_made_, [&] { direct_ = PackedMatrix(weights_, true); });
    return direct_;
  }

  const PackedMatrix &Transformed(const Winograd &winograd) const {
    std::call_once(transformed_made_, [&] { transformed_ = PackedMatrix(weights_, winograd); });
    return transformed_;
  }

 private:
  CuConstView weights_;
  mutable std::once_flag direct_made_, transformed_made_;
  mutable PackedMatrix direct_, transformed_;
};

const Winograd *WinogradFor(const cu::Product &product) {
  const bool large = product.out.rows >= kFewestWinogradRows &&
                     std::min(product.out.cols, product.taps[0].matrix.cols) >= kNarrowestWinograd;
  return large && product.prepared ? Winograd::ForTaps(product.taps.size()) : nullptr;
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

}  // namespace

void Run(const cu::Product &product) {
  if (product.out.Empty()) return;
  const PackedWeights for_one_use(product.weights);
  const auto *prepared = dynamic_cast<const PackedWeights *>(product.prepared);
  const PackedWeights &weights = prepared ? *prepared : for_one_use;
  const Winograd *winograd = WinogradFor(product);
  const auto groups =
      winograd ? GroupRows(*winograd, product.taps, product.out.rows) : std::nullopt;
  Multiply({.taps = product.taps,
            .weights = groups ? &weights.Transformed(*winograd) : &weights.Direct(),
            .winograd = groups ? winograd : nullptr,
            .groups = groups ? &*groups : nullptr,
            .epilogue = product.epilogue,
            .out = product.out});
}

void Run(const cu::MatMul &matmul) {
  if (matmul.out.Empty()) return;
  const int32 depth = matmul.transpose_a ? matmul.a.rows : matmul.a.cols;
  if (matmul.out.rows < kFewestPackedRows || depth == 0) return RunInOpenBlas(matmul, depth);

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

std::unique_ptr<cu::PreparedWeights> PrepareWeights(CuConstView weights) {
  return std::make_unique<PackedWeights>(weights);
}

}  // namespace nnetkit::cpu
