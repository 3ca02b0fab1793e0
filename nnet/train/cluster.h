#pragma once

// How the processes that train one model add up their numbers.

#include <span>

#include "nnet/component-args.h"

namespace nnetkit {

/// The processes that train one model. This base class is a process by itself.
class Cluster : public Peers {
 public:
  virtual int32 Rank() const { return 0; }
  virtual int32 Size() const { return 1; }
  void Sum(std::span<double> /*values*/) const override {}
  virtual void Sum(std::span<BaseFloat> /*values*/) const {}

  /// What components are given: null, and so no copies to the host, for a process by itself.
  const Peers *PeersIfAny() const { return Size() > 1 ? this : nullptr; }
};

}  // namespace nnetkit
