#include "nnet/train/loss.h"

#include <array>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/train/ctc-loss.h"
#include "nnet/train/graph-loss.h"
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

TransitionModel TransitionModelOf(const Model &model, const LossOptions &options,
                                  std::string_view purpose) {
  if (!model.acoustic)
    Fail("{} needs a .mdl, and the model is a raw network; nnet-am-init makes one", purpose);
  TransitionModel transitions =
      TransitionModel::FromBytes(model.acoustic->transition_model, model.acoustic->binary);
  const int32 dim = model.nnet.OutputDim(model.nnet.GetNode(options.output_node));
  if (transitions.NumPdfs() != dim) {
    Fail("the transition model has {} pdfs, but node {} has {}", transitions.NumPdfs(),
         Quoted(options.output_node), dim);
  }
  return transitions;
}

std::unique_ptr<Loss> OpenLoss(const std::string &rspecifier, const LossOptions &options,
                               const Model &model) {
  if (options.target_type == TargetType::kGraph) return OpenGraphLoss(rspecifier, options, model);
  if (options.target_type == TargetType::kCtc) return OpenCtcLoss(rspecifier, options, model);
  return OpenRowLoss(rspecifier, options, model);
}

}  // namespace nnetkit
