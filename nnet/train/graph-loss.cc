#include "nnet/train/graph-loss.h"

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/io/table.h"
#include "matrix/text.h"
#include "nnet/chain/mmi.h"
#include "nnet/fst/fst-operations.h"

namespace nnetkit {
namespace {

/// Numerators are kept up to this many arcs in all, about 300 MB. The rest are made anew each time.
constexpr size_t kMostArcsKept = 1 << 24;
constexpr BaseFloat kLeastPrior = 1e-20f;

struct GraphTarget : Target {
  std::shared_ptr<const Fst> numerator;
  int32 rows = 0;
};

class GraphLoss final : public Loss {
 public:
  GraphLoss(IndexedTable<Fst> graphs, Transitions transitions, Denominator denominator,
            const LossOptions &options, const Model &model)
      : options_(options.mmi),
        outputs_{options.output_node},
        transitions_(std::move(transitions)),
        denominator_(std::move(denominator)),
        table_(std::move(graphs)),
        kept_(table_.Size()) {
    table_.RequireUniqueKeys();
    if (options.output_node == "output") {
      Vector offsets = model.acoustic.value().priors;
      if (!offsets.empty() && std::ssize(offsets) != denominator_.NumPdfs())
        Fail("the model has {} priors for {} pdfs", offsets.size(), denominator_.NumPdfs());
      for (BaseFloat &offset : offsets) offset = -std::log(std::max(offset, kLeastPrior));
      minus_log_priors_ = CuVector(offsets);
    }
    const Node *xent = model.nnet.FindNode(XentNode(options.output_node));
    if (xent == nullptr || options_.xent_regularize == 0) return;
    if (const int32 dim = model.nnet.OutputDim(*xent); dim != denominator_.NumPdfs()) {
      Fail("the transition model has {} pdfs, but node {} has {}", denominator_.NumPdfs(),
           Quoted(xent->name), dim);
    }
    outputs_.push_back(xent->name);
  }

  Scope GetScope() const override { return Scope::kUtterance; }
  std::vector<std::string> Outputs() const override { return outputs_; }
  bool Has(const std::string &key) const override { return table_.Find(key).has_value(); }

  std::string Admit(const Utterance &utterance, Checksum &checksum) override {
    const int64 index = table_.Find(utterance.key).value();
    const std::shared_ptr<const Fst> numerator = Numerator(index);
    checksum.Add(numerator->Arcs());
    checksum.Add(numerator->FinalCosts());
    checksum.Add(denominator_.Initial());
    const std::optional<int32> shortest = ShortestLength(*numerator);
    if (!shortest) return "its graph has no path that --den-fst allows";
    if (*shortest > utterance.rows) {
      return fmt::format("it is too short for its words, which need {} output frames and have {}",
                         *shortest, utterance.rows);
    }
    if (!HasPathOfLength(*numerator, utterance.rows)) {
      return fmt::format("its graph has no path of {} frames", utterance.rows);
    }
    if ((arcs_seen_ += numerator->Arcs().size()) <= kMostArcsKept) kept_[index] = numerator;
    return "";
  }

  std::unique_ptr<Target> Load(const std::string &key, IndexRange rows) const override {
    auto target = std::make_unique<GraphTarget>();
    target->numerator = Numerator(table_.Find(key).value());
    target->rows = rows.Size();
    return target;
  }

 private:
  Result Measure(const Request &request) const override {
    std::vector<IndexRange> sequences;
    std::vector<SequenceGraph> numerators;
    int32 row = 0;
    for (const auto &any : request.targets) {
      const auto &target = static_cast<const GraphTarget &>(*any);
      sequences.push_back({row, row + target.rows});
      numerators.push_back({target.numerator.get(), target.rows});
      row += target.rows;
    }
    const bool has_xent = request.outputs.size() > 1 && request.want_derivs;
    Value scores = request.outputs[0];
    if (minus_log_priors_.Size() > 0) {
      scores = Value(scores.view.rows, scores.view.cols);
      cu::Run(cu::ChannelAffine{.layout = {scores.view.cols},
                                .in = request.outputs[0].view,
                                .offset = minus_log_priors_,
                                .out = scores.view});
    }
    MmiResult mmi = ComputeMmi(
        options_, denominator_,
        {scores.view, has_xent ? request.outputs[1].view : CuView(), sequences, numerators},
        request.want_derivs);
    Result result = {{.loss = -mmi.objective, .weight = static_cast<double>(row)},
                     {Value(std::move(mmi.deriv))}};
    if (has_xent) result.derivs.emplace_back(std::move(mmi.xent_deriv));
    return result;
  }

  std::shared_ptr<const Fst> Numerator(int64 index) const {
    if (kept_[index]) return kept_[index];
    const Fst graph = WithoutEpsilons(table_.Load(index));
    std::vector<Fst::Arc> arcs = graph.Arcs();
    for (Fst::Arc &arc : arcs) {
      if (arc.label >= std::ssize(transitions_))
        Fail("the transition-id {} is out of range: the model has 1 to {}", arc.label,
             transitions_.size() - 1);
      arc.label = transitions_[arc.label].pdf + 1;
    }
    return std::make_shared<Fst>(
        denominator_.Normalize({graph.Start(), graph.FinalCosts(), std::move(arcs)}));
  }

  MmiOptions options_;
  std::vector<std::string> outputs_;
  Transitions transitions_;
  Denominator denominator_;
  CuVector minus_log_priors_;  ///< A decoder adds them to the output, so the loss does too.
  IndexedTable<Fst> table_;
  std::vector<std::shared_ptr<const Fst>> kept_;
  size_t arcs_seen_ = 0;
};

}  // namespace

std::unique_ptr<Loss> OpenGraphLoss(const std::string &rspecifier, const LossOptions &options,
                                    const Model &model) {
  const TransitionModel hmms = TransitionModelOf(model, options, "--target-type=graph");
  return NewGraphLoss(IndexedTable<Fst>(rspecifier), hmms.AllTransitions(),
                      ReadDenominator(options.den_fst, hmms.NumPdfs()), options, model);
}

std::unique_ptr<Loss> NewGraphLoss(IndexedTable<Fst> graphs, Transitions transitions,
                                   Denominator denominator, const LossOptions &options,
                                   const Model &model) {
  return std::make_unique<GraphLoss>(std::move(graphs), std::move(transitions),
                                     std::move(denominator), options, model);
}

}  // namespace nnetkit
