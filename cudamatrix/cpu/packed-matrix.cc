// Chooses the panels' widths, and packs them.

#include "cudamatrix/cpu/packed-matrix.h"

#include <algorithm>

#include "cudamatrix/cpu/product-tiles.h"
#include "matrix/threads.h"

namespace nnetkit::cpu {

PackedMatrix::PackedMatrix(CuConstView b, bool transpose, BaseFloat alpha, int32 most_vectors)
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
  values_ = CuVector(int64{first_col} * depth_);
  ParallelFor(std::ssize(panels_), [&](int64 i) {
    const auto [first, width] = panels_[i];
    const int32 count = std::min(width, cols - first);
    PackPanel(transpose ? b.RowRange(first, count) : b.ColRange(first, count), transpose, alpha,
              {values_.View().data + int64{first} * depth_, depth_, width, width});
  });
}

}  // namespace nnetkit::cpu
