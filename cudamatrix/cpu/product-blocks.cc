// Walks a float product block by block, pointing the micro-kernel at each block's rows.

#include "cudamatrix/cpu/product-blocks.h"

#include <algorithm>

#include "cudamatrix/cpu/product-tiles.h"
#include "matrix/threads.h"

namespace nnetkit::cpu {
namespace {

/// A block's left-hand side, a panel of weights and the next panel share the second-level cache.
struct Blocking {
  int32 tiles;
  int32 depth;
};
constexpr Blocking kDirect = {.tiles = 24, .depth = 384};
constexpr Blocking kInSmallGroups = {.tiles = 12, .depth = 192};
constexpr Blocking kInLargeGroups = {.tiles = 9, .depth = 192};
Blocking BlockingFor(const RowGroups *groups) {
  if (groups == nullptr) return kDirect;
  return groups->outputs == kSmallGroup ? kInSmallGroups : kInLargeGroups;
}

/// Columns whose sums are kept from one stretch of depth to the next.
constexpr int32 kColumnsKept = 512;
constexpr int64 kMultiplicationsPerTask = 1 << 19;
constexpr std::array<BaseFloat, 2048> kZeros{};

/// Part `i` of `total` things cut into `parts` of nearly one size.
IndexRange Share(int32 total, int32 parts, int64 i) {
  return {static_cast<int32>(total * i / parts), static_cast<int32>(total * (i + 1) / parts)};
}

/// Multiplies some rows by some panels, on one thread.
class BlockTask {
 public:
  BlockTask(const PackedProduct &product, IndexRange rows)
      : product_(product),
        groups_(product.groups),
        points_(groups_ ? groups_->Points() : 1),
        padded_rows_(DivideUp(rows.Size(), kTileRows) * kTileRows),
        block_{.num_rows = rows.Size(),
               .depth_stride = product.transposed ? product.taps[0].matrix.stride : 1,
               .weights = product.weights,
               .first_row = rows.begin,
               .groups = groups_,
               .tap_distance = groups_ ? groups_->tap_stride * product.taps[0].matrix.cols : 0,
               .epilogue = &product.epilogue,
               .out = product.out} {}

  void Run(std::span<const PackedMatrix::Panel> panels) {
    const int32 depth = product_.weights->Depth() / (groups_ ? groups_->taps : 1);
    const int32 stretches = DivideUp(std::max(depth, 1), BlockingFor(groups_).depth);
    const TileShape shape = GetTileShape();
    const int32 tile_width = shape.lanes * shape.vectors;
    const int32 stretch = DivideUp(DivideUp(depth, stretches), shape.lanes) * shape.lanes;
    const size_t kept = std::min<size_t>(panels.size(), kColumnsKept / tile_width);
    const size_t panels_at_once = stretches == 1 ? panels.size() : kept;
    CuVector sums(int64{points_} * tile_width * (stretches == 1 ? kTileRows : padded_rows_ * kept));
    CuVector weights_at_points(groups_ ? int64{points_ - 2} * stretch * tile_width : 0);
    block_.sums = sums.View().data;
    block_.weights_at_points = weights_at_points.View().data;
    if (groups_) transformed_ = CuMatrix(points_ * padded_rows_, stretch, Init::kUndefined);
    for (size_t first = 0; first < panels.size(); first += panels_at_once) {
      block_.panels = panels.subspan(first, std::min(panels_at_once, panels.size() - first));
      for (int32 k = 0; k < depth; k += block_.depth) {
        block_.depth = std::min(stretch, depth - k);
        block_.resume = k > 0;
        block_.finish = k + block_.depth == depth;
        block_.next_weight = WeightRow((k + block_.depth) % depth);
        pointers_.clear();
        segments_.clear();
        groups_ ? TransformGroups(k) : PointAtTaps(k);
        for (size_t s = 0; s < segments_.size(); ++s)
          segments_[s].rows = &pointers_[s * padded_rows_];
        block_.segments = segments_;
        MultiplyBlock(block_);
      }
    }
  }

 private:
  /// The row of the weights for depth k. Winograd's depth runs over the first tap of each filter.
  int32 WeightRow(int32 k) const {
    const int32 width = product_.taps[0].matrix.cols;
    return groups_ ? k / width * groups_->filter_stride * width + k % width : k;
  }

  /// Adds a segment whose row r starts at row(r). Rows that only fill a tile repeat the last.
  void AddSegment(int32 k, int32 depth, const auto &row) {
    segments_.push_back({.depth = depth, .first_weight = WeightRow(k)});
    for (int32 r = 0; r < padded_rows_; ++r)
      pointers_.push_back(row(std::min(r, block_.num_rows - 1)));
  }

  /// Calls visit(tap, its first column, k, count) for each tap's part of the block's depth.
  void ForEachTap(int32 first, const auto &visit) const {
    int32 tap_begin = 0;
    for (int32 tap = 0; tap < std::ssize(product_.taps); ++tap) {
      const int32 tap_end = tap_begin + product_.taps[tap].matrix.cols;
      const int32 k = std::max(first, tap_begin);
      const int32 count = std::min(first + block_.depth, tap_end) - k;
      if (count > 0) visit(tap, k - tap_begin, k, count);
      tap_begin = tap_end;
    }
  }

  void PointAtTaps(int32 first) {
    if (product_.transposed) {
      const BaseFloat *corner = &product_.taps[0].matrix(first, block_.first_row);
      return AddSegment(first, block_.depth, [&](int32 r) { return corner + r; });
    }
    ForEachTap(first, [&](int32 tap, int32 col, int32 k, int32 count) {
      AddSegment(k, count, [&](int32 r) {
        const BaseFloat *row = product_.taps[tap].Row(block_.first_row + r);
        return row ? row + col : kZeros.data();
      });
    });
  }

  void TransformGroups(int32 first) {
    const auto transformed = [&](int32 point, int32 r, int32 k) {
      return &transformed_.View()(point * padded_rows_ + r, k - first);
    };
    ForEachTap(first, [&](int32 filter, int32 col, int32 k, int32 count) {
      const auto source = [&](int32 point, int32 r) {
        const int64 group = block_.first_row + r;
        const int32 row = groups_->sources[(group * groups_->filters + filter) * points_ + point];
        return row == kNoRow ? kZeros.data() : &product_.taps[0].matrix(row, col);
      };
      RowTransform transform{groups_, count};
      for (int32 r = 0; r < block_.num_rows; ++r) {
        for (int32 p = 0; p < points_; ++p) {
          transform.from[p] = source(p, r);
          transform.upcoming[p] = source(p, std::min(r + 2, block_.num_rows - 1));
          transform.to[p] = transformed(p, r, k);
        }
        TransformRows(transform);
      }
    });
    for (int32 p = 0; p < points_; ++p) {
      ForEachTap(first, [&](int32, int32, int32 k, int32 count) {
        AddSegment(k, count, [&](int32 r) { return transformed(p, r, k); });
      });
    }
  }

  const PackedProduct &product_;
  const RowGroups *groups_;
  int32 points_;
  int32 padded_rows_;
  Block block_;
  CuMatrix transformed_;
  std::vector<const BaseFloat *> pointers_;
  std::vector<Segment> segments_;
};

}  // namespace

ProductParts::ProductParts(int32 num_rows, int32 tile_rows, const PackedMatrix &weights,
                           int32 most_tiles, double tasks)
    : num_rows_(num_rows), tile_rows_(tile_rows), panels_(weights.Panels()) {
  const int32 num_tiles = DivideUp(num_rows, tile_rows);
  const auto threads = static_cast<int32>(std::clamp<double>(tasks, 1, NumThreads()));
  // Each part that shares rows with another reads, and perhaps converts, the same input.
  constexpr int32 kFewestRowsToSplit = 48;
  row_parts_ = std::max(DivideUp(num_tiles, most_tiles),
                        std::min(threads, num_tiles * tile_rows / kFewestRowsToSplit));
  column_parts_ = std::min(DivideUp(threads, row_parts_), static_cast<int32>(panels_.size()));
  if (column_parts_ == 1) row_parts_ = std::min(DivideUp(row_parts_, threads) * threads, num_tiles);
}

IndexRange ProductParts::Rows(int64 row_part) const {
  const IndexRange tiles = Share(DivideUp(num_rows_, tile_rows_), row_parts_, row_part);
  return {tiles.begin * tile_rows_, std::min(tiles.end * tile_rows_, num_rows_)};
}

void ProductParts::Run(
    const std::function<void(IndexRange, std::span<const PackedMatrix::Panel>)> &part) const {
  ParallelFor(int64{row_parts_} * column_parts_, [&](int64 i) {
    const IndexRange columns =
        Share(static_cast<int32>(panels_.size()), column_parts_, i % column_parts_);
    part(Rows(i / column_parts_), panels_.subspan(columns.begin, columns.Size()));
  });
}

void Multiply(const PackedProduct &product) {
  const ProductParts parts(
      product.groups ? product.groups->size : product.out.rows, kTileRows, *product.weights,
      BlockingFor(product.groups).tiles,
      static_cast<double>(product.out.Size()) * product.weights->Depth() / kMultiplicationsPerTask);
  parts.Run([&](IndexRange rows, std::span<const PackedMatrix::Panel> panels) {
    BlockTask(product, rows).Run(panels);
  });
}

}  // namespace nnetkit::cpu
