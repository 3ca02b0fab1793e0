#include "matrix/cores.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace nnetkit {
namespace {

/// A group without a quota gives "max" in version 2, and -1 in version 1.
std::optional<int64> QuotaOf(const std::string &group) {
  int64 quota = 0;
  int64 period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(DivideUp(quota, period)) : std::nullopt;
}

}  // namespace

std::optional<int64> CpuQuota(const std::string &root) {
  std::optional<int64> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "number:controllers:path". Under cgroup v2 it names no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool version_1 = (',' + controllers + ',').find(",cpu,") != std::string::npos;
    if (!version_1 && !controllers.empty()) continue;
    const std::string mount = root + (version_1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup");
    // A container may have its own group at the mount, and none of the folders that `path` names.
    for (size_t end = path.size(); end != std::string::npos;
         end = end == 0 ? std::string::npos : path.rfind('/', end - 1)) {
      const std::optional<int64> quota = QuotaOf(mount + path.substr(0, end));
      if (quota && (!tightest || quota < tightest)) tightest = quota;
    }
  }
  return tightest;
}

int32 UsableCores() {
  cpu_set_t mask;
  const int64 cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                          ? CPU_COUNT(&mask)
                          : std::thread::hardware_concurrency();
  return static_cast<int32>(std::max<int64>(std::min(cores, CpuQuota().value_or(cores)), 1));
}

}  // namespace nnetkit
