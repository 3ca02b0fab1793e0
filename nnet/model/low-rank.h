#pragma once

// The edits apply-svd and reduce-rank, which keep an affine map's largest singular values.

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "nnet/nnet.h"

namespace nnetkit {

struct SvdOptions {
  explicit SvdOptions(ConfigLine &line);

  int32 bottleneck_dim = 0;
  /// If positive, the rank is the least that keeps this share of the squared singular values.
  BaseFloat energy_threshold = 0;
  /// The factors may have at most this many times the weights of the whole.
  BaseFloat shrinkage_threshold = 1;
};

/// A LinearComponent, and the NaturalGradientAffineComponent that follows it.
struct Factors {
  std::unique_ptr<Component> first;
  std::unique_ptr<Component> second;
};

/// With weights U S V^T, the factors have sqrt(S) V^T and U sqrt(S). Nothing if `affine` is no
/// wider than the bottleneck, or would not shrink enough.
std::optional<Factors> Factorize(Component &affine, const SvdOptions &options);

/// Adds the factors of each component C as C_a and C_b. Each node N that used C becomes the nodes
/// N_a and N_b.
Nnet WithFactors(const Nnet &nnet, std::map<std::string, Factors> factors);

/// In place. False if the weights have no more than `rank` rows or columns.
bool ReduceRank(int32 rank, Component &affine);

}  // namespace nnetkit
