#include "nnet/train/loss.h"

#include <array>

#include "nnet/train/row-loss.h"

namespace nnetkit {

Score &Score::operator+=(const Score &other) {
  loss += other.loss;
  correct += other.correct;
  weight += other.weight;
  trials += other.trials;
  return *this;
}

void Score::SumOver(const Cluster &cluster) {
  std::array sums = {loss, correct, weight, trials};
  cluster.Sum(sums);
  *this = {sums[0], sums[1], sums[2], sums[3]};
}

std::unique_ptr<Loss> OpenLoss(const std::string &rspecifier, const LossOptions &options,
                               const Model &model) {
  return OpenRowLoss(rspecifier, options, model);
}

}  // namespace nnetkit
