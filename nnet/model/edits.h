#pragma once

// Changes to a whole network. Each passes the checks that reading a model does, or else throws and
// leaves the network as it was. Pointers to its components do not survive a change.

#include <functional>
#include <string_view>

#include "nnet/nnet.h"

namespace nnetkit {

/// Runs `change` on a copy, checks the result, and only then replaces `nnet`.
void ChangeNnet(Nnet &nnet, const std::function<void(Nnet &)> &change);

/// Adds the components and nodes of a config, with parameters drawn from `seed`. Each output must
/// then be computable.
void ApplyConfig(Input &config, uint64 seed, Nnet &nnet);

/// Directives of Kaldi's edit language, such as "set-learning-rate name=tdnn* learning-rate=1",
/// with semicolons or line ends between them.
void ApplyEdit(std::string_view directives, Nnet &nnet);

/// Sets the test mode of every BatchNorm.
void SetBatchNormTestMode(bool test_mode, Nnet &nnet);
/// Puts every component in test mode.
void PrepareForTest(Nnet &nnet);

// ScaleNnet and WeightedSum act on parameters and statistics.

void ScaleNnet(BaseFloat alpha, Nnet &nnet);
/// The sum of weights[m] * load(m). `names` are for errors.
Nnet WeightedSum(ConstVectorView weights, std::span<const std::string> names,
                 const std::function<Nnet(size_t)> &load);

}  // namespace nnetkit
