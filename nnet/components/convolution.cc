// Builds the row maps that turn a convolution into one product.

#include "nnet/components/convolution.h"

#include <algorithm>

#include "cudamatrix/active-device.h"
#include "nnet/components/patches.h"

namespace nnetkit {
namespace {

/// Some frames as rows of cells, with a row map for each of some patterns.
class MappedCells {
 public:
  MappedCells(const MappedRows &frames, IndexRange rows, int32 depth,
              View<const int32, DeviceMemory> patterns)
      : size_(rows.Size() * patterns.cols), maps_(int64{patterns.rows} * size_) {
    const bool is_mapped = !frames.rows.Empty();
    CuConstView source =
        is_mapped ? frames.matrix : frames.matrix.RowRange(rows.begin, rows.Size());
    if (source.stride % depth != 0) source = copy_ = CuMatrix(source);
    const int64 cells_per_row = source.stride / depth;
    const int64 count =
        source.rows == 0 ? 0 : (source.rows - 1) * cells_per_row + source.cols / depth;
    if (count > INT32_MAX) Fail("the minibatch is too large: a convolution has {} cells", count);
    cells_ = {source.data, static_cast<int32>(count), depth, depth};
    cu::Run(
        cu::RepeatRowMaps{patterns,
                          static_cast<int32>(cells_per_row),
                          {maps_.View().data, patterns.rows, size_, size_},
                          is_mapped ? frames.rows.Range(rows.begin, rows.Size()) : frames.rows});
  }

  MappedRows operator[](int64 pattern) const {
    return {cells_, maps_.View().Range(pattern * size_, size_)};
  }

 private:
  int32 size_;
  CuArray<int32> maps_;
  CuMatrix copy_;
  CuConstView cells_;
};

}  // namespace

Convolution::Convolution(std::vector<int32> frames, std::span<const int32> cells)
    : frames_(std::move(frames)), cells_out_(static_cast<int32>(cells.size() / frames_.size())) {
  std::vector<int32> patterns(cells.begin(), cells.end());
  for (int32 j = 0; j < cells_out_; ++j) patterns.push_back(j);
  patterns_ = CuArray<int32>(patterns);
}

void Convolution::Run(const cu::Product &product) const {
  const int32 filters = product.weights.rows;
  const View<const int32, DeviceMemory> patterns = {patterns_.View().data, NumTaps() + 1,
                                                    cells_out_, cells_out_};
  // A back end may write out the patches of a run.
  const int64 patch_bytes = int64{cells_out_} * product.weights.cols * sizeof(BaseFloat);
  ForEachRun(product.out.rows, patch_bytes, GetBatchLimits().bytes, [&](int32 first, int32 count) {
    const IndexRange rows = {first, first + count};
    std::vector<MappedCells> sources;
    std::vector<MappedRows> taps;
    for (int32 k = 0, end = 0; k < NumTaps(); k = end) {
      while (end < NumTaps() && frames_[end] == frames_[k]) ++end;
      sources.emplace_back(product.taps[frames_[k]], rows, product.weights.cols / NumTaps(),
                           patterns.RowRange(k, end - k));
      for (int32 i = 0; i < end - k; ++i) taps.push_back(sources.back()[i]);
    }
    cu::Epilogue epilogue = product.epilogue;
    if (!epilogue.addend.matrix.Empty()) {
      epilogue.addend =
          sources.emplace_back(epilogue.addend, rows, filters, patterns.RowRange(NumTaps(), 1))[0];
    }
    WriteReshaped(product.out.RowRange(first, count), filters, [&](CuView cells) {
      cu::Run(cu::Product{taps, product.weights, product.prepared, epilogue, cells});
    });
  });
}

}  // namespace nnetkit
