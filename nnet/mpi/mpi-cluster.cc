#include "nnet/mpi/mpi-cluster.h"

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <vector>

#include "matrix/error.h"
#include "matrix/threads.h"

namespace nnetkit {
namespace {

void Check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, text, &length);
  Fail("MPI failed: {}", text);
}

template <class T>
void SumInPlace(std::span<T> values, MPI_Datatype type) {
  for (size_t count = 0; !values.empty(); values = values.subspan(count)) {
    count = std::min<size_t>(values.size(), INT32_MAX);
    Check(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(count), type, MPI_SUM,
                        MPI_COMM_WORLD));
  }
}

/// A launcher may bind each rank to cores of its own, or leave all cores to all ranks. A quota is
/// shared.
int32 CountShareOfCores(MPI_Comm host) {
  cpu_set_t mine = {};
  if (sched_getaffinity(0, sizeof mine, &mine) != 0) CPU_SET(0, &mine);
  std::vector<int> users(CPU_SETSIZE);
  for (int core = 0; core < CPU_SETSIZE; ++core) users[core] = CPU_ISSET(core, &mine) ? 1 : 0;
  Check(MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, host));
  double share = 1e-6;  // So that thirds add up to a whole.
  for (int core = 0; core < CPU_SETSIZE; ++core)
    share += CPU_ISSET(core, &mine) ? 1.0 / users[core] : 0;
  int ranks = 1;
  Check(MPI_Comm_size(host, &ranks));
  const int64 cores = std::min(static_cast<int64>(share), CpuQuota().value_or(INT32_MAX) / ranks);
  return static_cast<int32>(std::max<int64>(cores, 1));
}

}  // namespace

MpiCluster::MpiCluster() {
  int provided = 0;
  Check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  Check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  Check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
  Check(MPI_Comm_size(MPI_COMM_WORLD, &size_));
  MPI_Comm host = MPI_COMM_NULL;
  Check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &host));
  Check(MPI_Comm_rank(host, &local_rank_));
  share_of_cores_ = CountShareOfCores(host);
  Check(MPI_Comm_free(&host));
}

void MpiCluster::Sum(std::span<double> values) const { SumInPlace(values, MPI_DOUBLE); }
void MpiCluster::Sum(std::span<BaseFloat> values) const { SumInPlace(values, MPI_FLOAT); }

void MpiCluster::Finish() { Check(MPI_Finalize()); }

}  // namespace nnetkit
