#include "tests/bench/bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <vector>

#include "bin/command-line.h"
#include "cudamatrix/backend.h"
#include "matrix/threads.h"

namespace nnetkit::bench {
namespace {

std::string &Filter() {
  static std::string filter;
  return filter;
}

double SecondsEach(int64 calls, const Work &work) {
  const auto start = std::chrono::steady_clock::now();
  for (int64 i = 0; i < calls; ++i) work();
  Synchronize();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return taken.count() / static_cast<double>(calls);
}

/// memcpy on each thread, or the GPU's own copy.
void PlainCopy(CuConstView from, CuView to) {
  const int64 parts = UsingGpu() ? 1 : NumThreads();
  ParallelFor(parts, [&](int64 i) {
    const int64 begin = from.Size() * i / parts;
    const int64 end = from.Size() * (i + 1) / parts;
    ActiveBackend().Copy({.from = from.data + begin,
                          .to = to.data + begin,
                          .row_bytes = (end - begin) * sizeof(BaseFloat)});
  });
}

}  // namespace

double Seconds(const Work &work) {
  constexpr double kSampleSeconds = 0.01;
  SecondsEach(1, work);
  const auto calls = static_cast<int64>(std::ceil(kSampleSeconds / SecondsEach(1, work)));
  std::vector<double> samples(7);
  for (double &sample : samples) sample = SecondsEach(calls, work);
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

CuMatrix RandomMatrix(int32 rows, int32 cols) {
  // The rows repeat, as drawing them all would take longer than the timings.
  constexpr int32 kDrawn = 1 << 20;
  static std::minstd_rand random;
  std::uniform_real_distribution<float> uniform(-std::sqrt(3.0f), std::sqrt(3.0f));
  Matrix drawn(std::min(rows, kDrawn / cols + 1), cols);
  std::generate_n(drawn.View().data, drawn.View().Size(), [&] { return uniform(random); });
  const CuMatrix tile(drawn.View());
  CuMatrix matrix(rows, cols, Init::kUndefined);
  for (int32 r = 0; r < rows; r += tile.NumRows()) {
    const int32 count = std::min(tile.NumRows(), rows - r);
    cu::Run(
        cu::Axpby{.in = tile.View().RowRange(0, count), .out = matrix.View().RowRange(r, count)});
  }
  return matrix;
}

void Table::SetFilter(std::string filter) { Filter() = std::move(filter); }

void Table::Row(std::string_view name, const std::function<std::string()> &measure) {
  if (fmt::format("{}: {}", heading_, name).find(Filter()) == std::string::npos) return;
  if (!std::exchange(started_, true)) Print(fmt::format("\n{}\n", heading_));
  Print(fmt::format("  {:36} {}\n", name, measure()));
}

std::string CopyYardstick::Rate(double matrices, const Work &work) const {
  const CuMatrix from(rows_, cols_);
  CuMatrix to(rows_, cols_);
  const double copy = Seconds([&] { PlainCopy(from, to); });
  const double taken = Seconds(work);
  const double gigabytes = static_cast<double>(from.View().Size()) * sizeof(BaseFloat) / 1e9;
  return fmt::format("{:9.3f} ms {:7.1f} GB/s {:4.0f}% of copy", 1e3 * taken,
                     matrices * gigabytes / taken, 100 * matrices / 2 * copy / taken);
}

}  // namespace nnetkit::bench
