// nnet-average: averages models.

#include <cmath>
#include <numeric>

#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/model/acoustic-model.h"
#include "nnet/model/edits.h"

namespace nnetkit {
namespace {

Vector NormalizedWeights(const std::string &text, size_t num_models) {
  Vector weights(text.empty() ? num_models : 0, 1);
  for (const std::string_view word : Split(text, ":")) weights.push_back(Parse<BaseFloat>(word));
  if (weights.size() != num_models) Fail("there are {} for {} models", weights.size(), num_models);
  const BaseFloat sum = std::accumulate(weights.begin(), weights.end(), 0.0f);
  if (sum == 0 || !std::isfinite(sum)) Fail("their sum is {}", sum);
  for (BaseFloat &weight : weights) weight /= sum;
  return weights;
}

}  // namespace

void NnetAverage(CommandLine &command) {
  bool binary = true;
  std::string weight_list;
  command.Describe("Averages the parameters and statistics of models of one structure.",
                   "--weights=1:2 1.raw 2.raw mean.raw");
  command.Flag("binary", binary, "Write the model in binary");
  command.Flag("weights", weight_list, Role::kText,
               "One for each model, between colons; scaled to sum to 1");
  const std::vector<std::string> models =
      command.ParseList({Rewritten(FileIn("MODEL-IN...")), FileOut("MODEL-OUT")});

  const Vector weights =
      InContext("--weights", [&] { return NormalizedWeights(weight_list, models.size() - 1); });
  Nnet mean = WeightedSum(weights, models, [&](size_t m) { return ReadModel(models[m]).nnet; });
  WriteDerivedNnet(std::move(mean), std::span(models).first(weights.size()), models.back(), binary);
}

}  // namespace nnetkit
