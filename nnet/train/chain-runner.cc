#include "nnet/train/chain-runner.h"

#include <algorithm>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/compute/optimize.h"
#include "nnet/compute/seeds.h"

namespace nnetkit {
namespace {

constexpr double kObjectiveOfFailure = -10;

std::vector<Piece> PiecesOf(const ChainExample &example, const Nnet &nnet) {
  const FrameRun frames = example.outputs[0].frames;
  for (const ChainExample::Supervision &output : example.outputs) {
    if (output.frames != frames) Fail("its outputs are at different times");
  }
  std::vector<Piece> pieces(example.num_sequences,
                            {.length = frames.Last() + 1, .outputs = frames});
  const GraphEnds ends;
  for (const auto &[node, values, sequences] : example.inputs) {
    if ((node != ends.features && node != ends.ivector) || nnet.FindNode(node) == nullptr) {
      Fail("it has the input {}, which the network does not take", Quoted(node));
    }
    for (size_t n = 0; n < pieces.size(); ++n) {
      const auto [first_row, first_time, length] = sequences[n];
      if (node == ends.features) {
        pieces[n].features = values.View().RowRange(first_row, length);
        pieces[n].origin = -first_time;
        pieces[n].window = {first_time, first_time + length};
      } else {
        if (length != 1) Fail("a sequence has {} i-vectors, and not one", length);
        pieces[n].ivector = values.Row(first_row);
      }
    }
  }
  return pieces;
}

}  // namespace

ChainRunner::ChainRunner(Nnet &nnet, const std::string &den_fst, ChainOptions options,
                         bool backward)
    : nnet_(nnet),
      options_(options),
      backward_(backward),
      denominator_(ReadDenominator(den_fst, nnet.OutputDim(nnet.GetNode("output")))) {}

ChainRunner::Program &ChainRunner::ProgramFor(const ChainExample &example) {
  std::vector<std::string> nodes;
  for (const ChainExample::Supervision &output : example.outputs) {
    if (output.num_pdfs != denominator_.NumPdfs()) {
      Fail("it has {} pdfs, but the network has {}", output.num_pdfs, denominator_.NumPdfs());
    }
    nodes.push_back(output.node);
    if (options_.mmi.xent_regularize != 0) nodes.push_back(XentNode(output.node));
  }
  if (const auto found = programs_.find(nodes); found != programs_.end()) return found->second;
  for (const std::string &node : nodes) {
    if (const int32 dim = nnet_.OutputDim(nnet_.GetNode(node)); dim != denominator_.NumPdfs()) {
      Fail("it has {} pdfs, but node {} has {}", denominator_.NumPdfs(), Quoted(node), dim);
    }
  }
  return programs_.try_emplace(nodes, TrainingGraph(nnet_, {nodes}), backward_).first->second;
}

MmiResult ChainRunner::Objective(const ChainExample::Supervision &supervision, int32 num_sequences,
                                 std::span<const Value> outputs) const {
  const int32 frames = supervision.frames.count;
  std::vector<IndexRange> sequences(num_sequences);
  for (int32 n = 0; n < num_sequences; ++n) sequences[n] = {n * frames, (n + 1) * frames};
  std::vector<SequenceGraph> numerators;
  for (const Fst &graph : supervision.graphs) {
    denominator_.CheckCovers(graph);
    numerators.push_back(
        {&graph, supervision.graphs.size() == 1 ? num_sequences * frames : frames});
  }
  return ComputeMmi(options_.mmi, denominator_,
                    {outputs[0].view, outputs.size() > 1 ? outputs[1].view : CuView(), sequences,
                     numerators, supervision.weight,
                     options_.apply_deriv_weights ? supervision.frame_weights : ConstVectorView()},
                    backward_);
}

bool ChainRunner::Run(const ChainExample &example, uint64 seed, ChainScores &scores,
                      Gradients *gradients) {
  Runner &runner = ProgramFor(example).runner;
  std::vector<uint64> seeds(example.num_sequences);
  for (size_t n = 0; n < seeds.size(); ++n) seeds[n] = MixSeeds(seed, n);
  std::vector<Value> outputs = runner.Forward(PiecesOf(example, nnet_), seeds);

  const size_t each = outputs.size() / example.outputs.size();
  std::vector<Value> derivs;
  bool succeeded = true;
  for (const ChainExample::Supervision &supervision : example.outputs) {
    MmiResult result = Objective(supervision, example.num_sequences,
                                 std::span(outputs).subspan(derivs.size(), each));
    const double weight =
        double{supervision.weight} * example.num_sequences * supervision.frames.count;
    if (!result.IsFinite()) {
      result = {.objective = kObjectiveOfFailure * weight};
      succeeded = false;
    }
    const auto add = [&](const std::string &node, double objective, double l2_term,
                         CuMatrix &deriv) {
      ChainTotals &totals = scores[node];
      totals = {totals.objective + objective, totals.l2_term + l2_term, totals.weight + weight};
      derivs.emplace_back(std::move(deriv));
    };
    add(supervision.node, result.objective, result.l2_term, result.deriv);
    if (each > 1) add(XentNode(supervision.node), result.xent_objective, 0, result.xent_deriv);
  }
  outputs.clear();
  if (succeeded && options_.store_stats) runner.StoreStats(nnet_);
  IndexRange times = {options_.min_deriv_time, options_.max_deriv_time};
  if (options_.max_deriv_time_relative != kNoLimit)
    times.end = example.outputs[0].frames.Last() + options_.max_deriv_time_relative;
  if (times.end < INT32_MAX) ++times.end;
  if (succeeded && backward_) runner.Backward(std::move(derivs), *gradients, false, times);
  return succeeded;
}

}  // namespace nnetkit
