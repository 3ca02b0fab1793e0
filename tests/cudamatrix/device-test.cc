#include "cudamatrix/device.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <catch2/catch.hpp>
#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>

#include "cudamatrix/kernels.h"
#include "cudamatrix/memory-pool.h"
#include "cudamatrix/sparse.h"
#include "cudamatrix/upload-indices.h"
#include "matrix/error.h"
#include "matrix/threads.h"
#include "tests/backends.h"

namespace nnetkit::test {
namespace {

using Catch::Contains;

float ElementOf(CuConstView matrix, int32 r, int32 c) {
  return ToHost(matrix.RowRange(r, 1).ColRange(c, 1))(0, 0);
}

TEST_CASE("Bad device options and bad shapes are named", "[device]") {
  CHECK_THROWS_WITH(SelectDevice({.use_gpu = "maybe"}), Contains("--use-gpu") && Contains("maybe"));
  CHECK_THROWS_WITH(SelectDevice({.precision = "int4"}), Contains("--precision"));
  CHECK_THROWS_WITH(SelectDevice({.num_threads = -1}), Contains("--num-threads"));
  CuMatrix a(2, 3);
  CuMatrix b(3, 2);
  CHECK_THROWS_WITH(cu::Run(cu::Axpby{.in = a, .out = b}), "Axpby: in is 2 x 3, not 3 x 2");
  CHECK_THROWS_WITH(cu::Run(cu::MatMul{.a = a, .b = b, .out = a}), Contains("MatMul"));
  CHECK_THROWS_WITH(cu::Run(cu::Normalize{{2}, a, a}), Contains("blocks of 2"));
  CHECK_THROWS_AS(CuMatrix(INT32_MAX, INT32_MAX), OutOfMemory);
}

TEST_CASE("Matrices travel to the device and back", "[device]") {
  const int32 cols = GENERATE(7, 300);
  OnEachBackend([&] {
    Matrix host(40, cols);
    std::iota(host.View().data, host.View().data + host.View().Size(), 0.0f);
    CuMatrix device(40, cols);
    Upload(host.View().ColRange(1, cols - 2), device.View().ColRange(2, cols - 2));
    const CuMatrix copy = device;
    const Matrix back = ToHost(copy.View().ColRange(1, cols - 1));
    for (int32 r = 0; r < 40; ++r) {
      REQUIRE(back(r, 0) == 0);
      REQUIRE(std::equal(&host(r, 1), &host(r, cols - 1), back.Row(r).begin() + 1));
    }
    CHECK(ToHost(RowOf(copy.View(), 1).AsRows(3))(2, 3) == host(1, 2));
  });
}

TEST_CASE("Copies larger than the staging buffers arrive whole", "[device]") {
  const int32 cols = GENERATE(1000, 2500000);
  OnGpu([&] {
    Matrix host(7500000 / cols, cols);
    std::iota(host.View().data, host.View().data + host.View().Size(), 0.0f);
    const CuMatrix device(host.View().ColRange(1, cols - 1));
    const Matrix back = ToHost(device.View().ColRange(1, cols - 2));
    for (int32 r = 0; r < host.NumRows(); ++r) {
      REQUIRE(std::ranges::equal(back.Row(r), host.Row(r).subspan(2)));
    }
  });
}

TEST_CASE("A sparse matrix keeps the order within its lines", "[device]") {
  const std::vector<CuSparse::Entry> entries{{2, 1, 1}, {0, 1, 2}, {2, 0, 3}};
  const auto elements = [](auto span) { return std::vector(span.data, span.data + span.size); };
  const CuSparse sparse(3, entries);
  CHECK(elements(sparse.View().starts) == std::vector{0, 1, 1, 3});
  CHECK(elements(sparse.View().weights) == Vector{2, 1, 3});
  const CuSparse transposed = CuSparse::Transposed(2, entries);
  CHECK(elements(transposed.View().sources) == std::vector{2, 2, 0});
}

TEST_CASE("Host threads share a back end", "[device][threads]") {
  OnEachBackend([] {
    SetNumThreads(4);
    Vector results(40);
    ParallelFor(40, [&](int64 i) {
      CuMatrix x(3 + static_cast<int32>(i % 5), 50, Init::kUndefined);
      CuMatrix product(50, 50, Init::kUndefined);
      cu::Run(cu::Fill{static_cast<float>(i), x});
      cu::Run(cu::MatMul{.a = x.View().RowRange(0, 3),
                         .transpose_a = true,
                         .b = x.View().RowRange(0, 3),
                         .out = product});
      results[i] = ElementOf(product, 49, 49);
    });
    SetNumThreads(0);
    for (size_t i = 0; i < results.size(); ++i)
      REQUIRE(results[i] == static_cast<float>(3 * i * i));
  });
}

/// Each row is 0, 1, ..., 6, 0, ..., and the last one is twice that.
void CheckLargeMatrix(int32 rows, int32 cols) {
  Vector ramp(cols);
  for (int32 c = 0; c < cols; ++c) ramp[c] = static_cast<float>(c % 7);
  const float sum = std::accumulate(ramp.begin(), ramp.end(), 0.0f);
  CuMatrix x(rows, cols, Init::kUndefined);
  cu::Run(cu::Fill{-1, x});
  cu::Run(cu::Axpby{.in = CuVector(ramp).View().AsRows(rows), .out = x});
  const CuView last = x.View().RowRange(rows - 1, 1);
  cu::Run(cu::Axpby{.alpha = 2, .in = last, .out = last});

  CuVector row_sums(rows);
  cu::Run(
      cu::Reduce{.shape = {1, true, {cols}}, .in = x, .out = row_sums.View().AsRows().Reshaped(1)});
  const Vector found = row_sums.ToHost();
  CHECK(std::count(found.begin(), found.end(), sum) == rows - 1);
  CHECK(found.back() == 2 * sum);

  CuMatrix column_sums(1, cols);
  cu::Run(cu::ChannelSums{.layout = {cols}, .a = x, .sum = RowOf(column_sums.View())});
  CHECK(ElementOf(column_sums, 0, cols - 1) == ramp.back() * static_cast<float>(rows + 1));

  const CuMatrix ones(AsRow(Vector(cols, 1)));
  cu::Run(cu::MatMul{
      .a = x, .b = ones, .transpose_b = true, .out = row_sums.View().AsRows().Reshaped(1)});
  CHECK(row_sums.ToHost() == found);

  cu::Run(cu::Softmax{.log = true, .in = x, .out = x});
  CHECK(ElementOf(x, rows - 1, 1) - ElementOf(x, rows - 1, 0) == Approx(2));
}

TEST_CASE("Outputs larger than the cache are streamed whole", "[device]") {
  OnEachCpuTarget([] { CheckLargeMatrix(8400, 1003); });
}

TEST_CASE("A GPU takes more than 2^31 elements, and says when it is full", "[device][huge]") {
  OnGpu([] {
    CheckLargeMatrix(1400000, 1536);
    CHECK_THROWS_AS(CuMatrix(1 << 20, 1 << 20), OutOfMemory);
    CheckLargeMatrix(100, 1003);
  });
}

TEST_CASE("Indices that go to the device as runs arrive unchanged", "[device]") {
  std::mt19937 random(GENERATE(1, 2, 3));
  std::vector<int32> indices;
  while (indices.size() < 20000) {
    const int32 first = static_cast<int32>(random() % 100000) + 1000;
    const int32 step = static_cast<int32>(random() % 7) - 3;
    const auto skip = static_cast<int32>(random() % 2);
    for (int32 i = 0, count = static_cast<int32>(random() % 200); i < count; ++i) {
      indices.push_back(first + i * step + i / 2 * skip);
    }
    indices.insert(indices.end(), random() % 3, random() % 2 == 0 ? kNoRow : INT32_MAX);
  }
  OnEachBackend([&] { CHECK((UploadIndices(indices).ToHost() == indices)); });
}

struct CountingSource : MemorySource {
  std::string Name() const override { return "test"; }
  MemoryBlock Obtain(size_t bytes) override {
    if (held + bytes > limit) return {};
    held += bytes;
    ++calls;
    return {std::malloc(1), bytes};
  }
  void Release(const MemoryBlock &block) noexcept override {
    held -= block.bytes;
    std::free(block.data);
  }
  bool ReleaseStalls() const override { return stalls; }
  bool IsReady(const MemoryBlock &block) override { return block.data != busy; }
  void Await(const MemoryBlock & /*block*/) override { ++waits; }

  size_t limit = SIZE_MAX;
  size_t held = 0;
  int calls = 0;
  int waits = 0;
  bool stalls = false;
  void *busy = nullptr;
};

constexpr size_t kMiB = size_t{1} << 20U;

void Batch(MemoryPool &pool, size_t size) {
  void *first = pool.Allocate(size);
  void *second = pool.Allocate(size / 10);
  pool.Free(first);
  first = pool.Allocate(size * 3 / 4);
  pool.Free(second);
  pool.Free(first);
}

TEST_CASE("The pool settles, and stays bounded", "[device]") {
  CountingSource source;
  source.stalls = GENERATE(false, true);
  MemoryPool pool(source);
  for (size_t size = 10; size <= 1000; size += 7) Batch(pool, size * kMiB);
  CHECK(source.held < (source.stalls ? 8000 : 2000) * kMiB);

  const auto cycle = [&] {
    for (const size_t size : {900, 310, 700, 520}) Batch(pool, size * kMiB);
  };
  cycle();
  const int calls = source.calls;
  cycle();
  CHECK(source.calls == calls);
}

TEST_CASE("The pool gives up its spares before it gives up", "[device]") {
  CountingSource source;
  source.limit = 10 * kMiB;
  MemoryPool pool(source);
  pool.Free(pool.Allocate(3 * kMiB));
  void *large = pool.Allocate(9 * kMiB);
  CHECK_THROWS_WITH(pool.Allocate(2 * kMiB),
                    "out of test memory: 9 MiB are in use, and 2 MiB more are needed");
  pool.Free(large);
  pool.Free(pool.Allocate(2 * kMiB));
}

TEST_CASE("A block that is still busy is taken last, and waited for", "[device]") {
  CountingSource source;
  MemoryPool pool(source);
  void *idle = pool.Allocate(1000);
  source.busy = pool.Allocate(1000);
  pool.Free(idle);
  pool.Free(source.busy);
  CHECK(pool.Allocate(1000) == idle);
  CHECK(source.waits == 0);
  CHECK(pool.Allocate(1000) == source.busy);
  CHECK(source.waits == 1);
  pool.Free(idle);
  pool.Free(source.busy);
}

TEST_CASE("Nested and concurrent loops run each task once", "[threads]") {
  SetNumThreads(GENERATE(1, 2, 5));
  std::vector<std::atomic<int>> visits(size_t{3} * 20 * 30);
  const auto run = [&](int64 caller) {
    ParallelFor(20, [&](int64 i) {
      ParallelFor(30, [&](int64 j) { ++visits[(caller * 20 + i) * 30 + j]; });
    });
  };
  {
    const std::jthread first(run, 0);
    const std::jthread second(run, 1);
    run(2);
  }
  SetNumThreads(0);
  CHECK(std::count(visits.begin(), visits.end(), 1) == std::ssize(visits));
}

TEST_CASE("Tasks run at once, and may wait for earlier ones", "[threads]") {
  SetNumThreads(3);
  std::atomic<int64> started = 0;
  std::vector<int64> order;
  std::atomic<int64> turn = 0;
  ParallelFor(30, [&](int64 i) {
    for (++started; started < 3;) std::this_thread::yield();
    ParallelFor(4, [](int64) { std::this_thread::yield(); });
    while (turn != i) std::this_thread::yield();
    order.push_back(i);
    ++turn;
  });
  SetNumThreads(0);
  CHECK(order.size() == 30);
  CHECK(std::is_sorted(order.begin(), order.end()));
}

TEST_CASE("A scope's threads serve its tasks, in a fork's child too", "[fork][fork]") {
  const ThreadScope scope({.num_threads = 3});
  // Ends only if three threads run at once.
  const auto meet = [] {
    std::atomic<int32> arrived = 0;
    std::atomic<int32> seen = 0;
    ParallelFor(3, [&](int64) {
      for (++arrived; arrived < 3;) std::this_thread::yield();
      seen += NumThreads();
    });
    return seen.load();
  };
  CHECK(meet() == 9);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(meet());
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == 9);
}

TEST_CASE("Misuse and a lack of memory are errors", "[device]") {
  CHECK_THROWS_WITH(Matrix(-1, 3), "a matrix cannot be -1 x 3");
  CHECK_THROWS_AS(Matrix(2, 3).View().RowRange(1, 2), Error);
  CHECK_THROWS_AS(CopyMatrix(Matrix(2, 3), Matrix(3, 2).View()), Error);
  CHECK_THROWS_AS(InContext("a", [] { throw std::bad_alloc(); }), OutOfMemory);
  CHECK_THROWS_AS(InContext("a", [] { throw OutOfMemory("full"); }), OutOfMemory);
}

TEST_CASE("An exception ends a loop", "[threads]") {
  SetNumThreads(GENERATE(1, 3));
  const auto task = [](int64 i) {
    if (i == 5) throw Error("five");
  };
  CHECK_THROWS_WITH(ParallelFor(INT64_MAX / 2, task), "five");
  SetNumThreads(0);
}

TEST_CASE("Denormals are flushed within tasks only", "[threads]") {
  const auto tiny = [] {
    const volatile float small = 1e-30f;
    return small * 1e-10f;
  };
  Vector results(8, 1);
  ParallelFor(8, [&](int64 i) { results[i] = tiny(); });
  CHECK(results == Vector(8, 0));
  CHECK(tiny() > 0);
}

}  // namespace
}  // namespace nnetkit::test
