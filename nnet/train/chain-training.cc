#include "nnet/train/chain-training.h"

#include <numeric>

#include "matrix/error.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "nnet/chain/example.h"
#include "nnet/chain/mmi.h"
#include "nnet/compute/seeds.h"
#include "nnet/limits.h"
#include "nnet/train/trainer.h"

namespace nnetkit {
namespace {

/// What Kaldi counts for each frame of a minibatch whose objective is not finite.
constexpr double kObjectiveOfFailure = -10;
constexpr std::string_view kBackstitchSuffix = "_backstitch";

void RegisterMmi(FlagSet &flags, MmiOptions &mmi) {
  flags.Flag("leaky-hmm-coefficient", mmi.leaky_hmm_coefficient, 0, 1,
             "The weight of a jump to any state of the denominator");
  flags.Flag("xent-regularize", mmi.xent_regularize, 0, 1e6f,
             "The weight of the cross-entropy of each output's node NAME-xent");
  flags.Flag("l2-regularize", mmi.l2_regularize, 0, 1e6f,
             "The weight of half the outputs' squares");
  flags.Flag("out-of-range-regularize", mmi.out_of_range_regularize, 0, 1e6f,
             "How hard outputs beyond -30 and 30 are pulled back");
}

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

/// What the minibatches of one pass share.
struct ChainPass {
  ChainScores Run(const std::string &den_fst, const std::string &rspecifier);
  void LogLatestScores(int32 done);

  Nnet &nnet;
  const ChainTrainOptions &options;
  Optimizer *optimizer;  ///< Null for scoring.
  std::optional<Denominator> denominator;
  ChainScores scores;
  ChainScores last_logged;
  int32 skipped = 0;
};

class ChainBatch final : public TrainingBatch {
 public:
  ChainBatch(ChainPass &pass, TableEntry<ChainExample> entry, int32 number)
      : pass_(pass), options_(pass.options), key_(entry.key), example_(std::move(entry.value)) {
    for (const ChainExample::Supervision &output : example_.outputs) {
      AddOutput(output.node, output.num_pdfs);
      if (options_.mmi.xent_regularize != 0) AddOutput(XentNode(output.node), output.num_pdfs);
    }
    pieces = PiecesOf(example_, pass.nnet);
    update = number;
    num_sequences = example_.num_sequences;
    const uint64 seed = MixSeeds(options_.seed + 1U, update);
    for (int32 n = 0; n < num_sequences; ++n) seeds.push_back(MixSeeds(seed, n));
    const int32 last = options_.max_deriv_time_relative == INT32_MAX
                           ? options_.max_deriv_time
                           : example_.outputs[0].frames.Last() + options_.max_deriv_time_relative;
    deriv_times = {options_.min_deriv_time, last == INT32_MAX ? last : last + 1};
  }

  std::optional<double> Differentiate(std::vector<Value> &values, bool again) override {
    const size_t each = values.size() / example_.outputs.size();
    bool succeeded = true;
    size_t n = 0;
    for (const ChainExample::Supervision &supervision : example_.outputs) {
      MmiResult result = Objective(supervision, std::span(values).subspan(n, each));
      const double weight =
          double{supervision.weight} * example_.num_sequences * supervision.frames.count;
      if (!result.IsFinite()) {
        result = {.objective = kObjectiveOfFailure * weight};
        succeeded = false;
      }
      const auto add = [&](double objective, double l2_term, CuMatrix &deriv) {
        ChainTotals &totals =
            pass_.scores[outputs[n] + std::string(again ? kBackstitchSuffix : "")];
        totals = {totals.objective + objective, totals.l2_term + l2_term, totals.weight + weight};
        values[n++] = Value(std::move(deriv));
      };
      add(result.objective, result.l2_term, result.deriv);
      if (each > 1) add(result.xent_objective, 0, result.xent_deriv);
    }
    // Kaldi's update takes the summed gradient, and so needs no weight.
    return succeeded ? std::optional(0.0) : std::nullopt;
  }

  void End(bool succeeded) override {
    if (!succeeded) Warn("skipping {}: its objective is not finite", Quoted(key_));
    pass_.skipped += succeeded ? 0 : 1;
    if (pass_.optimizer == nullptr) return;
    for (int32 c = 0; succeeded && c < pass_.nnet.NumComponents(); ++c) {
      Component &component = pass_.nnet.GetComponent(c);
      if ((component.Properties() & kIsBatchNorm) != 0 && !*component.TestMode())
        component.Scale(options_.stats_scale);
    }
    if ((update + 1) % options_.print_interval == 0) pass_.LogLatestScores(update + 1);
  }

  std::string Describe(int32 sequence) const override {
    return fmt::format("sequence {}", sequence);
  }

 private:
  void AddOutput(const std::string &node, int32 num_pdfs) {
    const int32 dim = pass_.nnet.OutputDim(pass_.nnet.GetNode(node));
    if (dim != num_pdfs) Fail("it has {} pdfs, but node {} has {}", num_pdfs, Quoted(node), dim);
    if (const int32 usual = pass_.denominator.value().NumPdfs(); num_pdfs != usual)
      Fail("it has {} pdfs, but the network has {}", num_pdfs, usual);
    outputs.push_back(node);
  }

  /// `values` are the supervised output, and perhaps its xent node.
  MmiResult Objective(const ChainExample::Supervision &supervision,
                      std::span<const Value> values) const {
    const Denominator &denominator = pass_.denominator.value();
    const int32 count = example_.num_sequences;
    const int32 frames = supervision.frames.count;
    std::vector<IndexRange> sequences(count);
    for (int32 n = 0; n < count; ++n) sequences[n] = {n * frames, (n + 1) * frames};
    std::vector<SequenceGraph> numerators;
    for (const Fst &graph : supervision.graphs) {
      denominator.CheckCovers(graph);
      numerators.push_back({&graph, supervision.graphs.size() == 1 ? count * frames : frames});
    }
    return ComputeMmi(
        options_.mmi, denominator,
        {values[0].view, values.size() > 1 ? values[1].view : CuView(), sequences, numerators,
         supervision.weight,
         options_.apply_deriv_weights ? supervision.frame_weights : ConstVectorView()},
        pass_.optimizer != nullptr);
  }

  ChainPass &pass_;
  const ChainTrainOptions &options_;
  std::string key_;
  ChainExample example_;
};

ChainScores ChainPass::Run(const std::string &den_fst, const std::string &rspecifier) {
  denominator = ReadDenominator(den_fst, nnet.OutputDim(nnet.GetNode("output")));
  SequentialReader<ChainExample> reader(rspecifier);
  int32 count = 0;
  const Cluster alone;
  Trainer(nnet, {optimizer, options.store_stats}, alone)
      .Run([&]() -> std::unique_ptr<TrainingBatch> {
        std::optional<TableEntry<ChainExample>> entry = reader.Next();
        if (!entry) return nullptr;
        const std::string name = fmt::format("{}: example {}", rspecifier, Quoted(entry->key));
        auto batch = InContext(
            name, [&] { return std::make_unique<ChainBatch>(*this, std::move(*entry), count++); });
        batch->name = name;
        return batch;
      });
  if (count == 0) Fail("{} holds no example", rspecifier);
  if (skipped == count)
    Fail("{}: the objective is finite on none of its {} minibatches", rspecifier, count);
  Log("Done: {} minibatches, of which {} were skipped", count, skipped);
  return scores;
}

void ChainPass::LogLatestScores(int32 done) {
  for (const auto &[node, now] : scores) {
    const ChainTotals old = std::exchange(last_logged[node], now);
    const ChainTotals added = {now.objective - old.objective, now.l2_term - old.l2_term,
                               now.weight - old.weight};
    if (added.weight == 0 || node.ends_with(kBackstitchSuffix)) continue;
    Log("Average objective function for '{}' for minibatches {}-{} is {} over {:g} frames.", node,
        done - options.print_interval, done - 1, added.PerFrame(), added.weight);
  }
}

}  // namespace

void ChainTrainOptions::Register(FlagSet &flags) {
  RegisterMmi(flags, mmi);
  optimizer.Register(flags);
  flags.Flag("l2-regularize-factor", optimizer.l2_factor, 0, 1e6f,
             "Multiplies each component's l2-regularize");
  flags.Flag("apply-deriv-weights", apply_deriv_weights, "Use the examples' weights of frames");
  flags.Flag("store-component-stats", store_stats,
             "Gather statistics, for BatchNorm and for self-repair");
  flags.Flag("zero-component-stats", zero_stats, "Forget the old statistics first");
  flags.Flag("batchnorm-stats-scale", stats_scale, 0, 1,
             "What each minibatch leaves of BatchNorm's older statistics");
  flags.Flag("optimization.min-deriv-time", min_deriv_time,
             "No derivative passes through a frame before this time");
  flags.Flag("optimization.max-deriv-time", max_deriv_time,
             "No derivative passes through a frame after this time");
  flags.Flag("optimization.max-deriv-time-relative", max_deriv_time_relative, -kMaxTimeOffset,
             kMaxTimeOffset,
             "Sets --optimization.max-deriv-time to this plus the last output's time");
  flags.Flag("print-interval", print_interval, 1, INT32_MAX, "Minibatches between log lines");
  flags.Flag("srand", seed, "The seed of dropout");
}

void ChainScoreOptions::Register(FlagSet &flags) {
  RegisterMmi(flags, mmi);
  flags.Flag("batchnorm-test-mode", batchnorm_test_mode,
             "Use the stored statistics, and not each minibatch's");
  flags.Flag("dropout-test-mode", dropout_test_mode, "Turn dropout off");
}

std::string ChainTotals::PerFrame() const {
  if (l2_term == 0) return fmt::format("{:g}", objective / weight);
  return fmt::format("{:g} + {:g} = {:g}", objective / weight, l2_term / weight,
                     (objective + l2_term) / weight);
}

ChainScores TrainOnChainExamples(Nnet &nnet, const std::string &den_fst,
                                 const std::string &examples, const ChainTrainOptions &options) {
  std::vector<int32> components(nnet.NumComponents());
  std::iota(components.begin(), components.end(), 0);
  for (const int32 c : components) {
    if (options.store_stats && options.zero_stats) nnet.GetComponent(c).ZeroStats();
  }
  OptimizerOptions optimizer_options = options.optimizer;
  optimizer_options.self_repair = options.store_stats;
  Optimizer optimizer(nnet, components, optimizer_options);
  ChainScores scores = ChainPass{nnet, options, &optimizer}.Run(den_fst, examples);
  if (const int32 failed = optimizer.NumFailedUpdates(); failed > 0)
    Warn("{} updates were left out, because their gradients were not finite", failed);
  return scores;
}

ChainScores ScoreChainExamples(Nnet nnet, const std::string &den_fst, const std::string &examples,
                               const ChainScoreOptions &options) {
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    for (Component *leaf : Leaves(nnet.GetComponent(c))) {
      const bool is_norm = (leaf->Properties() & kStoresStats) != 0;
      if (leaf->TestMode() != nullptr &&
          (is_norm ? options.batchnorm_test_mode : options.dropout_test_mode)) {
        *leaf->TestMode() = true;
      }
    }
  }
  return ChainPass{nnet, {.mmi = options.mmi, .store_stats = false}, nullptr}.Run(den_fst,
                                                                                  examples);
}

}  // namespace nnetkit
