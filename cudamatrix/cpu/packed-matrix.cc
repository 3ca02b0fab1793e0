// Chooses the panels' widths, and packs them.

#include "cudamatrix/cpu/packed-matrix.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "cudamatrix/cpu/product-tiles.h"
#include "matrix/error.h"
#include "matrix/threads.h"

namespace nnetkit::cpu {
namespace {

/// A stream reads all of a model's weights for each few rows. On huge pages, and end to end, they
/// arrive faster, and fetching ahead runs on from one layer into the next.
class Slab {
 public:
  static constexpr size_t kFewestBytes = size_t{64} << 10U;

  explicit Slab(size_t bytes)
      : size_(bytes + kHugePage),
        data_(static_cast<char *>(
            mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        used_(-std::bit_cast<uintptr_t>(data_) % kHugePage) {
    if (data_ == MAP_FAILED) throw OutOfMemory("out of host memory for a model's weights");
    madvise(data_, size_, MADV_HUGEPAGE);
  }
  Slab(const Slab &) = delete;
  Slab &operator=(const Slab &) = delete;
  ~Slab() { munmap(data_, size_); }

  /// From the thread's latest slab, which lives as long as any part of it.
  static std::shared_ptr<BaseFloat> Take(size_t bytes) {
    thread_local std::weak_ptr<Slab> latest;
    std::shared_ptr<Slab> slab = latest.lock();
    if (slab == nullptr || slab->used_ + bytes > slab->size_)
      latest = slab = std::make_shared<Slab>(std::max(bytes, kUsualBytes));
    char *const part =
        slab->data_ + std::exchange(slab->used_, slab->used_ + DivideUp(bytes, kLine) * kLine);
    return {slab, reinterpret_cast<BaseFloat *>(part)};
  }

 private:
  static constexpr size_t kLine = 64, kHugePage = size_t{2} << 20U, kUsualBytes = size_t{32} << 20U;

  size_t size_;
  char *data_;
  size_t used_;
};

std::shared_ptr<BaseFloat> Allocate(int64 count, PackedMatrix::Uses uses) {
  const size_t bytes = count * sizeof(BaseFloat);
  if (uses == PackedMatrix::Uses::kMany && bytes >= Slab::kFewestBytes) return Slab::Take(bytes);
  const auto pooled = std::make_shared<CuVector>(count);
  return {pooled, pooled->View().data};
}

}  // namespace

PackedMatrix::PackedMatrix(CuConstView b, bool transpose, BaseFloat alpha, Uses uses,
                           int32 most_vectors)
    : depth_(transpose ? b.cols : b.rows) {
  // Panels of nearly equal width: 10 vectors as 4, 3, 3, since a narrow one starves the FMA units.
  const TileShape shape = GetTileShape();
  const int32 cols = transpose ? b.rows : b.cols;
  int32 vectors_left = DivideUp(cols, shape.lanes);
  int32 first_col = 0;
  for (int32 panels_left = DivideUp(vectors_left, std::min(shape.vectors, most_vectors));
       panels_left > 0; --panels_left) {
    const int32 vectors = DivideUp(vectors_left, panels_left);
    panels_.push_back({first_col, vectors * shape.lanes});
    first_col += vectors * shape.lanes;
    vectors_left -= vectors;
  }
  values_ = Allocate(int64{first_col} * depth_, uses);
  const auto pack = [&](Panel panel, int32 k, int32 depth) {
    const auto [first, width] = panel;
    const int32 count = std::min(width, cols - first);
    PackPanel(transpose ? b.RowRange(first, count) : b.RowRange(k, depth).ColRange(first, count),
              transpose, alpha,
              {values_.get() + int64{first} * depth_ + int64{k} * width, depth, width, width});
  };
  if (transpose) {
    ParallelFor(std::ssize(panels_), [&](int64 i) { pack(panels_[i], 0, depth_); });
    return;
  }
  // A few rows for all panels at a time: memory is fetched ahead only if it is read in order.
  constexpr int32 kRowsAtOnce = 8;
  ParallelFor(DivideUp(depth_, kRowsAtOnce), [&](int64 i) {
    const auto k = static_cast<int32>(i * kRowsAtOnce);
    for (const Panel panel : panels_) pack(panel, k, std::min(kRowsAtOnce, depth_ - k));
  });
}

}  // namespace nnetkit::cpu
