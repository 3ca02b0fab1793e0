#pragma once

// How many cores this process may use.

#include <optional>
#include <string>

#include "matrix/view.h"

namespace nnetkit {

/// The cores of the process's affinity mask, but no more than its CPU quota.
int32 UsableCores();

/// In cores, rounded up: the tightest quota of the process's control group and of those above it,
/// under cgroup v1 or v2. `root` goes before "/proc" and "/sys".
std::optional<int64> CpuQuota(const std::string &root = "");

}  // namespace nnetkit
