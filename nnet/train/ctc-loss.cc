// The loss of CTC, with transcripts as its targets.

#include <unordered_map>

#include "cudamatrix/cu-array-pair.h"
#include "cudamatrix/kernels.h"
#include "matrix/io/table-readers.h"
#include "matrix/log.h"
#include "nnet/chain/ctc.h"
#include "nnet/chain/numerator.h"
#include "nnet/train/class-names.h"
#include "nnet/train/loss.h"

namespace nnetkit {
namespace {

/// The rest of a line of Kaldi's `text`.
struct Transcript {
  std::string words;
};

void ReadValue(Input &input, Transcript &transcript) {
  if (input.Peek() == 0) Fail("a transcript is a line of text, and this table is binary");
  transcript.words.clear();
  input.ReadLine(transcript.words);
}

struct CtcTarget : Target {
  std::vector<int32> tokens;
  Fst graph;
  int32 rows = 0;
};

class CtcLoss final : public Loss {
 public:
  CtcLoss(const std::string &rspecifier, const LossOptions &options, const Nnet &nnet)
      : node_(options.output_node),
        dim_(nnet.OutputDim(nnet.GetNode(node_))),
        names_(options.label_table),
        blank_(names_.Blank(options.blank)),
        reader_(rspecifier) {
    InContext("the blank", [&] { CheckClass(blank_, dim_); });
    RequireLogProbabilities(nnet, node_);
    while (auto entry = reader_.Next()) {
      if (!transcripts_.emplace(entry->key, entry->value.words).second) {
        Fail("{}: {} has two transcripts", rspecifier, Quoted(entry->key));
      }
    }
  }

  Scope GetScope() const override { return Scope::kUtterance; }
  std::vector<std::string> Outputs() const override { return {node_}; }
  bool Has(const std::string &key) const override { return transcripts_.contains(key); }

  std::string Admit(const Utterance &utterance, Checksum &checksum) override {
    std::vector<int32> tokens = Tokens(utterance.key);
    const int64 fewest = FewestCtcFrames(tokens);
    tokens.push_back(blank_);
    checksum.Add(tokens);
    if (fewest <= utterance.rows) return "";
    std::string objection =
        fmt::format("it is too short for its words, which need {} output frames and have {}",
                    fewest, utterance.rows);
    if (!utterance.for_scoring) return objection;
    Warn("{} counts in the error rate, but not in the loss: {}", Quoted(utterance.key), objection);
    return "";
  }

  double NumTrials(const std::string &key) const override {
    return static_cast<double>(Words(transcripts_.at(key)).size());
  }

  std::unique_ptr<Target> Load(const std::string &key, IndexRange rows) const override {
    auto target = std::make_unique<CtcTarget>();
    target->tokens = Tokens(key);
    target->graph = CtcGraph(target->tokens, blank_);
    target->rows = rows.Size();
    return target;
  }

 private:
  Result Measure(const Request &request) const override {
    const CuConstView output = request.outputs[0].view;
    const auto target = [&](size_t n) -> auto & {
      return static_cast<const CtcTarget &>(*request.targets[n]);
    };
    std::vector<SequenceGraph> graphs;
    graphs.reserve(request.targets.size());
    for (size_t n = 0; n < request.targets.size(); ++n)
      graphs.push_back({&target(n).graph, target(n).rows});
    Result result = {.derivs = {Value(request.want_derivs ? output.rows : 0, dim_, Init::kZero)}};
    CuArrayPair<double, int32> results(std::ssize(graphs), output.rows);
    SumOverPaths(graphs, output, results.First(), 1, result.derivs[0].view);
    cu::Run(cu::ArgMax{output, results.Second()});

    const auto [totals, best] = results.ToHost();
    for (size_t n = 0, row = 0; n < totals.size(); row += target(n++).rows) {
      const std::vector<int32> heard =
          Spelling(std::span(best).subspan(row, target(n).rows), blank_);
      const auto tokens = static_cast<double>(target(n).tokens.size());
      result.score += {.correct = tokens - EditDistance(target(n).tokens, heard), .trials = tokens};
      if (FewestCtcFrames(target(n).tokens) > target(n).rows) continue;
      result.score += {.loss = -totals[n], .weight = static_cast<double>(target(n).rows)};
    }
    return result;
  }

  std::vector<int32> Tokens(const std::string &key) const {
    std::vector<int32> tokens;
    for (const std::string_view word : Words(transcripts_.at(key))) {
      tokens.push_back(names_.Number(std::string(word)));
      CheckClass(tokens.back(), dim_);
      if (tokens.back() == blank_)
        Fail("its transcript holds {}, which is the blank; --blank names another", Quoted(word));
    }
    return tokens;
  }

  std::string node_;
  int32 dim_;
  ClassNames names_;
  int32 blank_;
  SequentialReader<Transcript> reader_;  // While it lives, its file cannot become an output.
  std::unordered_map<std::string, std::string> transcripts_;
};

}  // namespace

std::unique_ptr<Loss> OpenCtcLoss(const std::string &rspecifier, const LossOptions &options,
                                  const Model &model) {
  return std::make_unique<CtcLoss>(rspecifier, options, model.nnet);
}

}  // namespace nnetkit
