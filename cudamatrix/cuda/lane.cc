// Hands lanes to threads, and keeps the lanes of threads that have ended.

#include "cudamatrix/cuda/lane.h"

#include <mutex>
#include <utility>
#include <vector>

namespace nnetkit::cuda {
namespace {

struct VacantLanes {
  static VacantLanes &Get() {
    static auto *const vacant = new VacantLanes;  // It must outlive every thread.
    return *vacant;
  }

  Lane *Take() {
    const std::scoped_lock lock(mutex);
    if (lanes.empty()) return nullptr;
    Lane *lane = lanes.back();
    lanes.pop_back();
    return lane;
  }

  void Add(Lane *lane) {
    const std::scoped_lock lock(mutex);
    lanes.push_back(lane);
  }

  std::mutex mutex;
  std::vector<Lane *> lanes;
};

thread_local Lane *own_lane = nullptr;

struct Tenancy {
  ~Tenancy() { VacantLanes::Get().Add(std::exchange(own_lane, nullptr)); }
};

cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  return stream;
}

}  // namespace

Lane::Lane() : stream_(NewStream()), staging_(Stream()), blas_(Stream()) {}

Lane &Lane::Own(int32 device) {
  Check(MakeCurrent(device), "cudaSetDevice");
  if (own_lane == nullptr) {
    own_lane = VacantLanes::Get().Take();
    if (own_lane == nullptr) own_lane = new Lane;
    thread_local const Tenancy tenancy;
  }
  return *own_lane;
}

Lane *Lane::OwnIfAny() { return own_lane; }

}  // namespace nnetkit::cuda
