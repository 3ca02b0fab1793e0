#include "cudamatrix/cpu/packed-matrix.h"

#include <algorithm>

#include "cudamatrix/cpu/product-tiles.h"
#include "matrix/threads.h"

namespace nnetkit::cpu {
namespace {

/// The rows of b^T, or the columns of b, that belong to `panel`.
CuConstView PanelOf(CuConstView b, bool transpose, const PackedMatrix::Panel &panel) {
  const int32 count = std::min(panel.width, (transpose ? b.rows : b.cols) - panel.first_col);
  return transpose ? b.RowRange(panel.first_col, count) : b.ColRange(panel.first_col, count);
}

}  // namespace

PackedMatrix::PackedMatrix(CuConstView b, bool transpose, BaseFloat alpha) {
  Allocate(transpose ? b.cols : b.rows, transpose ? b.rows : b.cols, 1);
  ParallelFor(std::ssize(panels_), [&](int64 i) {
    const Panel &panel = panels_[i];
    const CuView to = {&values_.View()[Offset(panel, 0, 0)], depth_, panel.width, panel.width};
    PackPanel(PanelOf(b, transpose, panel), transpose, alpha, to);
  });
}

PackedMatrix::PackedMatrix(CuConstView weights, const Winograd &winograd) {
  Allocate(weights.cols / winograd.taps, weights.rows, winograd.points);
  ParallelFor(std::ssize(panels_), [&](int64 i) {
    const Panel &panel = panels_[i];
    CuMatrix taps(weights.cols, panel.width, Init::kUndefined);
    PackPanel(PanelOf(weights, true, panel), true, 1, taps);
    const int64 size = int64{depth_} * panel.width;
    RowTransform transform{&winograd.filter, winograd.taps, winograd.points, size};
    for (int32 j = 0; j < winograd.taps; ++j) transform.from[j] = taps.View().data + j * size;
    for (int32 p = 0; p < points_; ++p) transform.to[p] = &values_.View()[Offset(panel, p, 0)];
    transform.upcoming = transform.from;
    TransformRows(transform);
  });
}

void PackedMatrix::Allocate(int32 depth, int32 cols, int32 points) {
  depth_ = depth;
  points_ = points;
  // Panels of nearly equal width: 10 vectors as 4, 3, 3, since a narrow one starves the FMA units.
  const TileShape shape = GetTileShape();
  int32 vectors_left = DivideUp(cols, shape.lanes);
  int32 first_col = 0;
  for (int32 panels_left = DivideUp(vectors_left, shape.vectors); panels_left > 0; --panels_left) {
    const int32 vectors = DivideUp(vectors_left, panels_left);
    panels_.push_back({first_col, vectors * shape.lanes});
    first_col += vectors * shape.lanes;
    vectors_left -= vectors;
  }
  values_ = CuVector(int64{first_col} * depth * points);
}

}  // namespace nnetkit::cpu
