#pragma once

// A Cluster whose processes talk through MPI.

#include "nnet/train/cluster.h"

namespace nnetkit {

/// The ranks of MPI_COMM_WORLD. There is one in a process.
class MpiCluster final : public Cluster {
 public:
  MpiCluster();

  int32 Rank() const override { return rank_; }
  int32 Size() const override { return size_; }
  void Sum(std::span<double> values) const override;
  void Sum(std::span<BaseFloat> values) const override;

  /// Among the ranks on this host.
  int32 LocalRank() const { return local_rank_; }
  /// This rank's part of the cores that it may use, which other ranks may use too.
  int32 ShareOfCores() const { return share_of_cores_; }

  /// Waits for all ranks. A rank that ends without it makes the launcher end the others.
  static void Finish();

 private:
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  int32 share_of_cores_ = 1;
};

}  // namespace nnetkit
