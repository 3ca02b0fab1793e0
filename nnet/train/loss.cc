#include "nnet/train/loss.h"

#include <array>

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/train/graph-loss.h"
#include "nnet/train/row-loss.h"

namespace nnetkit {
namespace {

/// The component whose whole output is the node's value, perhaps at another time; or null.
const Component *LastComponent(const Nnet &nnet, const std::string &node) {
  const Graph graph = BuildGraph(nnet, {{node}});
  const Step *step = &graph.Output();
  while (step->Is<op::Copy>() && step->parts.size() == 1) {
    const Expr &expr = step->parts[0].expr;
    if (expr.kind != Expr::Kind::kRead || expr.read.scale != 1) return nullptr;
    if (graph.steps[expr.read.step].dim != step->dim) return nullptr;
    step = &graph.steps[expr.read.step];
  }
  return step->GetComponent();
}

}  // namespace

bool GivesLogProbabilities(const Nnet &nnet, const std::string &node) {
  const Component *last = LastComponent(nnet, node);
  return last != nullptr && (last->Properties() & kGivesLogProbabilities) != 0;
}

void Loss::RequireLogProbabilities(const Nnet &nnet, const std::string &node) {
  if (const Component *last = LastComponent(nnet, node);
      last != nullptr && last->Type() == "SoftmaxComponent") {
    Fail("node {} gives probabilities, and the loss needs their logs: use a LogSoftmaxComponent",
         Quoted(node));
  }
  normalizes_ = !GivesLogProbabilities(nnet, node);
}

Loss::Result Loss::Compute(Request request) const {
  if (!normalizes_) return Measure(request);
  const Value scores = request.outputs[0];
  request.outputs[0] = Value(scores.view.rows, scores.view.cols);
  cu::Run(cu::Softmax{true, scores.view, request.outputs[0].view});
  Result result = Measure(request);
  if (request.want_derivs) {
    const CuView deriv = result.derivs[0].view;
    cu::Run(cu::DiffSoftmax{true, request.outputs[0].view, deriv, deriv});
  }
  return result;
}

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

int32 UsualSubsamplingFactor(const Model &model) {
  constexpr int32 kOfChainModels = 3;
  const bool is_chain =
      model.acoustic &&
      TransitionModel::FromBytes(model.acoustic->transition_model, model.acoustic->binary)
          .HasSelfLoopPdfs();
  return is_chain ? kOfChainModels : 1;
}

std::unique_ptr<Loss> OpenLoss(const std::string &rspecifier, const LossOptions &options,
                               const Model &model) {
  if (options.target_type == TargetType::kGraph) return OpenGraphLoss(rspecifier, options, model);
  if (options.target_type == TargetType::kCtc) return OpenCtcLoss(rspecifier, options, model);
  return OpenRowLoss(rspecifier, options, model);
}

}  // namespace nnetkit
