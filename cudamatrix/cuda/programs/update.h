#pragma once

// The kernel of cudamatrix/kernels/update.h that is not portable. A block takes one run.

#include "cudamatrix/cuda/programs/grid.h"

namespace nnetkit::cuda {

struct ProposeJob {
  using State = float;

  cu::ProposeChanges k;

  NNETKIT_PORTABLE State Start(int64 index, Member member) const {
    const cu::ParameterRun run = k.runs[index];
    float square = 0;
    for (int32 i = member.rank; i < run.size; i += member.size) {
      const float change = k.Propose(run, i);
      square += change * change;
    }
    return square;
  }
  NNETKIT_PORTABLE static void Merge(State &into, State other) { into += other; }
  NNETKIT_PORTABLE void Finish(int64 index, Member member, State square) const {
    if (member.rank == 0) k.squares[index] = square;
  }
};

template <class Device>
void Run(Device &device, const cu::ProposeChanges &k) {
  Fold(device, k.runs.size, Teams{kBlockThreads}, ProposeJob{k});
}

}  // namespace nnetkit::cuda
