// The CPU's products at sizes that reach its blocking, its packing and Winograd.

#include <catch2/catch.hpp>

#include "cudamatrix/active-device.h"
#include "cudamatrix/cpu/winograd.h"
#include "tests/backends.h"
#include "tests/cudamatrix/trial.h"
#include "tests/nnet/component-runner.h"

namespace nnetkit::test {
namespace {

/// Requires the same of `body` on each instruction set as with the references.
void CheckOnCpu(const std::function<void(Trial &)> &body) {
  Trial reference(true, true);
  body(reference);
  const Vector expected = reference.Elements();
  OnEachCpuTarget([&] {
    Trial trial(true, false);
    body(trial);
    CHECK(Distance(trial.Elements(), expected) < 5e-5);
  });
}

/// The row maps of a convolution over sequences of 1, 2, ... 21 frames, with zeros beyond them.
/// Or, if `are_long`, of 1, 2 and 228.
std::vector<std::vector<int32>> ConvolutionMaps(int32 taps, int32 dilation, bool are_long) {
  std::vector<std::vector<int32>> maps(taps);
  for (int32 first = 0, length = 1; length <= 21; first += std::exchange(length, length + 1)) {
    if (are_long && length == 3) length = 228;
    for (int32 t = 0; t < length * dilation; ++t) {
      for (int32 tap = 0; tap < taps; ++tap) {
        const int32 source = t + (tap - 1) * dilation;
        maps[tap].push_back(source < 0 || source >= length * dilation ? kNoRow
                                                                      : first * dilation + source);
      }
    }
  }
  return maps;
}

TEST_CASE("Winograd gives the direct product", "[kernels]") {
  const auto shape = GENERATE(std::array{2, 1, 401, 65}, std::array{3, 2, 67, 70});
  const int32 num_taps = shape[0], dilation = shape[1], width = shape[2], cols = shape[3];
  const bool are_long = GENERATE(false, true);
  const auto maps = ConvolutionMaps(num_taps, dilation, are_long);
  const auto rows = static_cast<int32>(maps[0].size());
  CheckOnCpu([&](Trial &t) {
    const CuView source = t.Random(rows, width);
    std::vector<MappedRows> taps;
    for (const auto &map : maps) taps.push_back({source, t.Array(map)});
    REQUIRE(cpu::GroupRows(taps, rows).value().outputs == (are_long ? 6 : 4));
    const CuView weights = t.Random(cols, num_taps * width, 0, 0.05f);
    const cu::Epilogue epilogue = {t.RandomVector(cols),
                                   true,
                                   t.RandomVector(cols),
                                   t.RandomVector(cols),
                                   {t.Random(rows, cols), taps[0].rows},
                                   0.66f};
    t.Run(cu::Product{taps, weights, cu::PrepareWeights(weights).get(), epilogue,
                      t.Output(rows, cols)});
  });
}

TEST_CASE("Winograd serves a 3 x 3 convolution along time, or else along height", "[kernels]") {
  const int32 time_stride = GENERATE(1, 3);
  constexpr int32 kTimes = 18, kHeight = 11, kDepth = 70, kCols = 67, kRows = kTimes * kHeight;
  std::vector<std::vector<int32>> maps(9);
  for (int32 tap = 0; tap < 9; ++tap) {
    for (int32 row = 0; row < kRows; ++row) {
      const int32 t = row / kHeight * time_stride + tap / 3, h = row % kHeight + tap % 3 - 1;
      maps[tap].push_back(h < 0 || h >= kHeight ? kNoRow : t * kHeight + h);
    }
  }
  CheckOnCpu([&](Trial &t) {
    const CuView source = t.Random((kTimes * time_stride + 2) * kHeight, kDepth);
    std::vector<MappedRows> taps;
    for (const auto &map : maps) taps.push_back({source, t.Array(map)});
    REQUIRE(cpu::GroupRows(taps, kRows).value().tap_stride == (time_stride == 1 ? 3 : 1));
    const CuView weights = t.Random(kCols, 9 * kDepth, 0, 0.05f);
    t.Run(
        cu::Product{taps, weights, cu::PrepareWeights(weights).get(), {}, t.Output(kRows, kCols)});
  });
}

TEST_CASE("Products give the same bits on one thread and on several", "[kernels][threads]") {
  const auto maps = ConvolutionMaps(2, 1, GENERATE(false, true));
  const int32 rows = GENERATE(7, 231);  // Split by columns, and by rows with Winograd.
  const auto run = [&](int32 threads) {
    const Device device = OpenDevice({.num_threads = threads});
    const DeviceScope scope(device);
    Trial t(false, false);
    const CuView source = t.Random(231, 200);
    const std::array<MappedRows, 2> taps = {
        {{source, t.Array(maps[0]).Range(0, rows)}, {source, t.Array(maps[1]).Range(0, rows)}}};
    const CuView weights = t.Random(600, 400);
    t.Run(cu::Product{taps, weights, cu::PrepareWeights(weights).get(), {}, t.Output(rows, 600)});
    t.Run(
        cu::MatMul{t.Random(rows + 12, 400), false, weights, true, 1, 0, t.Output(rows + 12, 600)});
    return t.Elements();
  };
  CHECK(run(1) == run(3));
}

TEST_CASE("Products of few rows take tiles of each height", "[kernels]") {
  const int32 rows = GENERATE(range(1, 21));
  CheckOnCpu([&](Trial &t) {
    const std::array<MappedRows, 2> taps = {{{t.Random(rows, 401)}, {t.Random(rows, 7)}}};
    const CuView weights = t.Random(83, 408, 0, 0.05f);
    t.Run(cu::Product{taps,
                      weights,
                      cu::PrepareWeights(weights).get(),
                      {t.RandomVector(83)},
                      t.Output(rows, 83)});
  });
}

TEST_CASE("Winograd is not chosen where outputs share no rows", "[kernels]") {
  Trial t(false, false);
  const CuView source = t.Random(9, 4);
  const std::array<MappedRows, 2> taps = {
      {{source, t.Array<int32>({0, 3, 6})}, {source, t.Array<int32>({1, 4, 7})}}};
  CHECK_FALSE(cpu::GroupRows(taps, 3));
}

TEST_CASE("Transposing crosses the ends of its blocks", "[kernels]") {
  const int32 rows = GENERATE(0, 1, 7, 130), cols = GENERATE(1, 83);
  CheckOnCpu([&](Trial &t) { t.Run(cu::Transpose{t.Random(rows, cols), t.Output(cols, rows)}); });
}

TEST_CASE("Packed products cross the ends of their blocks", "[kernels]") {
  const auto shape = GENERATE(std::array{151, 9, 17}, std::array{13, 601, 531},
                              std::array{14, 1300, 5}, std::array{16, 601, 71});
  const int32 rows = shape[0], depth = shape[1], cols = shape[2];
  CheckOnCpu([&](Trial &t) {
    t.Run(cu::MatMul{t.Random(depth, rows), true, t.Random(depth, cols), false, 0.05f, 0.5f,
                     t.Output(rows, cols, 0.5f)});
    t.Run(cu::MatMul{t.Random(rows, depth), false, t.Random(cols, depth), true, 0.05f, 0,
                     t.Output(rows, cols)});
    const std::array<MappedRows, 2> taps = {
        {{t.Random(rows, 3)}, {t.Random(5, depth), t.Array(t.RandomIndices(rows, kNoRow, 5))}}};
    t.Run(cu::Product{
        .taps = taps, .weights = t.Random(cols, 3 + depth, 0, 0.05f), .out = t.Output(rows, cols)});
  });
}

}  // namespace
}  // namespace nnetkit::test
