#pragma once

// The two block programs that all kernels are made of: Map and Fold.
//
// A program is a sequence of phases. block.Phase(f) runs f(thread) on each thread of the block, and
// then waits for all of them; what must outlast a phase goes into the shared memory. This is plain
// C++: nvcc compiles it for a GPU, and the tests run it on the host. A Device has
//
//   template <class Program> void Launch(int64 blocks, const Program &program);
//   void Multiply(const Gemm &gemm);

#include <algorithm>
#include <bit>

#include "cudamatrix/cuda/programs/quad.h"
#include "cudamatrix/kernels.h"

namespace nnetkit::cuda {

inline constexpr int32 kBlockThreads = 256;
inline constexpr int32 kWarpThreads = 32;

/// The least power of two that is `count` or more, up to `most`.
inline int32 ThreadsFor(int64 count, int32 most = kBlockThreads) {
  return static_cast<int32>(std::bit_ceil<uint64>(std::clamp<int64>(count, 1, most)));
}

/// Calls cell(row, col) once for each cell. A block covers a tile, `width` columns wide.
template <class Cell>
struct MapProgram {
  struct Shared {};

  Cell cell;
  int32 rows;
  int32 cols;
  uint32 width;
  uint32 tiles_across;

  template <class Block>
  NNETKIT_PORTABLE void operator()(const Block &block, Shared & /*shared*/) const {
    block.LastPhase([&](uint32 thread) {
      // Unsigned, since a tile may reach past 2^31.
      const uint32 row = block.Index() / tiles_across * (kBlockThreads / width) + thread / width;
      const uint32 col = block.Index() % tiles_across * width + thread % width;
      if (row < static_cast<uint32>(rows) && col < static_cast<uint32>(cols)) {
        cell(static_cast<int32>(row), static_cast<int32>(col));
      }
    });
  }
};

template <class Device, class Cell>
void MapCells(Device &device, int32 rows, int32 cols, const Cell &cell) {
  if (rows <= 0 || cols <= 0) return;
  int32 width = ThreadsFor(cols);
  const auto idle_threads = [&] { return (width - cols % width) % width; };
  while (width > kWarpThreads && idle_threads() > cols / 16) width /= 2;
  const int32 across = DivideUp(cols, width);
  device.Launch(
      int64{across} * DivideUp(rows, kBlockThreads / width),
      MapProgram<Cell>{cell, rows, cols, static_cast<uint32>(width), static_cast<uint32>(across)});
}

template <class K>
struct QuadCell {
  K kernel;
  int32 cols;

  NNETKIT_PORTABLE void operator()(int32 row, int32 quad) const {
    Apply(kernel, At::QuadOf(row, quad, cols));
  }
};

/// Calls Apply(kernel, at) for each quad of a matrix shaped like `model`.
template <class Device, class K>
void MapQuads(Device &device, CuConstView model, const K &kernel) {
  MapCells(device, model.rows, NumQuads(model.cols), QuadCell<K>{kernel, model.cols});
}

/// One of the threads that share a job. It takes items rank, rank + size, ...
struct Member {
  int32 rank = 0;
  int32 size = 1;
};

struct Teams {
  int32 size = 1;  ///< A power of two.
  /// Neighbouring threads must read neighbouring memory: either they are one team, which reads
  /// along a row, or they belong to neighbouring jobs, which read down neighbouring columns.
  bool adjacent = true;

  static Teams Along(int64 items, int64 items_per_thread) {
    return {ThreadsFor(items / items_per_thread), true};
  }

  /// Warps stay whole rows wide, unless the jobs are too few to fill a GPU that way.
  static Teams Down(int64 items, int64 jobs) {
    constexpr int64 kManyJobs = 1 << 13;
    return {ThreadsFor(items / 8, kBlockThreads / (jobs < kManyJobs ? 4 : kWarpThreads)), false};
  }
};

/// A team of threads for each job. Each member gets a State from job.Start(index, member); the
/// states are joined by Job::Merge in a fixed tree; then each calls job.Finish with the result.
template <class Job>
struct FoldProgram {
  using State = typename Job::State;
  struct Shared {
    State states[kBlockThreads];
  };

  Job job;
  int64 count;
  Teams teams;

  template <class Block>
  NNETKIT_PORTABLE void operator()(const Block &block, Shared &shared) const {
    const int32 per_block = kBlockThreads / teams.size;
    const int64 gap = teams.adjacent ? 1 : per_block;  // Between the threads of a team.
    const auto as_member = [&](const auto &work) {
      return [&](uint32 thread) {
        const auto t = static_cast<int32>(thread);
        const int32 rank = teams.adjacent ? t % teams.size : t / per_block;
        const int64 index =
            int64{block.Index()} * per_block + (teams.adjacent ? t / teams.size : t % per_block);
        if (index < count) work(index, Member{rank, teams.size}, shared.states + t);
      };
    };
    block.Phase(as_member(
        [&](int64 index, Member member, State *own) { *own = job.Start(index, member); }));
    for (int32 left = teams.size; left > 1;) {
      const int32 next = DivideUp(left, kFanIn);
      block.Phase(as_member([&](int64, Member member, State *own) {
        if (member.rank >= next) return;
        State state = *own;
        for (int32 distance = next; distance < left; distance += next)
          Job::Merge(state, own[distance * gap]);
        *own = state;
      }));
      left = next;
    }
    block.LastPhase(as_member([&](int64 index, Member member, State *own) {
      job.Finish(index, member, State(own[-member.rank * gap]));
    }));
  }

 private:
  static constexpr int32 kFanIn = 8;
};

template <class Device, class Job>
void Fold(Device &device, int64 count, Teams teams, const Job &job) {
  if (count == 0) return;
  device.Launch(DivideUp<int64>(count, kBlockThreads / teams.size),
                FoldProgram<Job>{job, count, teams});
}

template <class Device, cu::Portable K>
void Run(Device &device, const K &kernel) {
  MapCells(device, kernel.Rows(), kernel.Cols(), kernel);
}

}  // namespace nnetkit::cuda
