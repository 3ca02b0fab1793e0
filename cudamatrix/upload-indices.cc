// Compresses row maps into runs before they go to a GPU.

#include "cudamatrix/upload-indices.h"

#include "cudamatrix/device.h"
#include "cudamatrix/kernels.h"

namespace nnetkit {
namespace {

/// With fewer indices, the launch would cost more than the bytes that it saves.
constexpr size_t kFewestIndices = 1 << 12;

/// Runs go in pairs because a subsampled layer is needed at two times of every three.
std::vector<cu::IndexRun> FindRuns(std::span<const int32> indices) {
  const auto size = static_cast<int32>(indices.size());
  const auto at = [&](int32 i, int32 ahead) {
    return int64{indices[std::min(int64{i} + ahead, size - 1L)]};
  };
  std::vector<cu::IndexRun> runs;
  for (int32 begin = 0, end = 0; begin < size; begin = end) {
    const int64 stride = std::min<int64>(at(begin, 2) - at(begin, 0), INT32_MAX);
    runs.push_back(
        {begin, indices[begin], static_cast<int32>(at(begin, 1)), static_cast<int32>(stride)});
    end = begin + std::min(2, size - begin);
    while (end < size && indices[end] == indices[end - 2] + stride) ++end;
  }
  return runs;
}

}  // namespace

CuArray<int32> UploadIndices(std::span<const int32> indices) {
  if (!UsingGpu() || indices.size() < kFewestIndices) return CuArray<int32>(indices);
  const std::vector<cu::IndexRun> runs = FindRuns(indices);
  if (std::span(runs).size_bytes() > indices.size_bytes() / 2) return CuArray<int32>(indices);
  CuArray<int32> expanded(std::ssize(indices));
  cu::Run(cu::ExpandRuns{CuArray<cu::IndexRun>(runs), expanded});
  return expanded;
}

}  // namespace nnetkit
