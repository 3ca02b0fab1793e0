#pragma once

// A graph's arcs on the device, grouped for the kernels that sum over paths.

#include <numeric>
#include <span>
#include <vector>

#include "cudamatrix/cu-matrix.h"
#include "cudamatrix/kernels/paths.h"

namespace nnetkit {

/// Owns a cu::ArcGroups.
class CuArcGroups {
 public:
  CuArcGroups() = default;
  /// Groups `arcs` by the field `key`, whose values lie in [0, count).
  CuArcGroups(std::span<const cu::GraphArc> arcs, int32 cu::GraphArc::*key, int32 count) {
    std::vector<int32> starts(count + 1);
    for (const cu::GraphArc &arc : arcs) ++starts[arc.*key];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<cu::GraphArc> grouped(arcs.size());
    for (size_t i = arcs.size(); i-- > 0;) grouped[--starts[arcs[i].*key]] = arcs[i];
    starts_ = CuArray<int32>(starts);
    arcs_ = CuArray<cu::GraphArc>(grouped);
  }

  cu::ArcGroups View() const { return {starts_, arcs_}; }

 private:
  CuArray<int32> starts_;
  CuArray<cu::GraphArc> arcs_;
};

}  // namespace nnetkit
