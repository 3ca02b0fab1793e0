// The tables of labels, and of frames' targets.

#include <cmath>
#include <unordered_map>

#include "matrix/error.h"
#include "matrix/io/symbol-table.h"
#include "matrix/text.h"
#include "nnet/train/row-loss.h"

namespace nnetkit {
namespace {

class RowLoss : public Loss {
 public:
  RowLoss(const LossOptions &options, const Nnet &nnet)
      : node_(nnet.GetNode(options.output_node)), dim_(nnet.OutputDim(node_)) {}

  std::vector<std::string> Outputs() const final { return {node_.name}; }
  bool NeedsLogProbabilities() const final { return node_.objective == Objective::kLinear; }
  Result Compute(const Request &request) const final {
    return ComputeRowLoss(node_.objective, request);
  }

 protected:
  /// Each checks what a table holds against the network's output.
  RowTarget ToTarget(Posterior posterior) const {
    for (const auto &frame : posterior) {
      for (const auto &[index, weight] : frame) {
        if (index < 0 || index >= dim_) {
          Fail("the label {} is out of range: the network has the classes 0 to {}", index,
               dim_ - 1);
        }
        if (!std::isfinite(weight)) Fail("a posterior has the weight {}", weight);
      }
    }
    RowTarget target;
    target.classes = std::move(posterior);
    return target;
  }

  RowTarget ToTarget(const std::vector<int32> &alignment) const {
    Posterior posterior;
    for (const int32 index : alignment) posterior.push_back({{index, 1.0f}});
    return ToTarget(std::move(posterior));
  }

  RowTarget ToTarget(Matrix matrix) const {
    if (matrix.NumRows() > 0 && matrix.NumCols() != dim_) {
      Fail("the targets have dimension {}, but the network's output has {}", matrix.NumCols(),
           dim_);
    }
    CheckValues(matrix, "targets");
    RowTarget target;
    target.dense = std::move(matrix);
    return target;
  }

 private:
  Node node_;
  int32 dim_;
};

/// Small enough to keep in memory.
class LabelLoss final : public RowLoss {
 public:
  LabelLoss(const std::string &rspecifier, const LossOptions &options, const Nnet &nnet)
      : RowLoss(options, nnet), reader_(rspecifier) {
    if (!options.label_table.empty()) symbols_.emplace(options.label_table);
    while (auto entry = reader_.Next()) {
      if (!labels_.emplace(entry->key, entry->value).second) {
        Fail("{}: {} has two labels", rspecifier, Quoted(entry->key));
      }
    }
  }

  Scope GetScope() const override { return Scope::kPooled; }
  bool Has(const std::string &key) const override { return labels_.contains(key); }

  std::string Admit(const Utterance &utterance, Checksum &checksum) override {
    checksum.Add(ToTarget(Label(utterance.key)).classes[0]);
    return "";
  }

  std::unique_ptr<Target> Load(const std::string &key, IndexRange /*rows*/) const override {
    return std::make_unique<RowTarget>(ToTarget(Label(key)));
  }

 private:
  std::vector<int32> Label(const std::string &key) const {
    const std::string &label = labels_.at(key);
    if (symbols_) return {symbols_->Number(label)};
    return {InContext("without --label-table, a label is a number",
                      [&] { return Parse<int32>(label); })};
  }

  SequentialReader<std::string> reader_;  // While it lives, its file cannot become an output.
  std::optional<SymbolTable> symbols_;
  std::unordered_map<std::string, std::string> labels_;
};

template <class T>
class FrameLoss final : public RowLoss {
 public:
  FrameLoss(const std::string &rspecifier, const LossOptions &options, const Nnet &nnet)
      : RowLoss(options, nnet),
        table_(rspecifier),
        factor_(options.frame_subsampling_factor),
        layouts_(table_.Size()) {}

  Scope GetScope() const override { return Scope::kFrame; }
  bool Has(const std::string &key) const override { return table_.Find(key).has_value(); }

  std::string Admit(const Utterance &utterance, Checksum &checksum) override {
    const auto &[key, frames, rows] = utterance;
    const int64 index = table_.Find(key).value();
    const RowTarget all = ToTarget(table_.Load(index));
    for (const auto &frame : all.classes) checksum.Add(frame);
    checksum.Add(all.dense);
    const int32 length = static_cast<int32>(all.classes.size()) + all.dense.NumRows();
    if (length != rows && (length != frames || rows != DivideUp(frames, factor_))) {
      Fail("the lengths disagree: it has {} targets, but its {} frames give {} outputs", length,
           frames, rows);
    }
    layouts_[index] = {length, length == rows ? 1 : factor_};
    return "";
  }

  std::unique_ptr<Target> Load(const std::string &key, IndexRange rows) const override {
    const int64 index = table_.Find(key).value();
    const Layout layout = layouts_[index];
    const int32 first = layout.Source(rows.begin);
    const int32 count = layout.Source(rows.end - 1) + 1 - first;
    const RowTarget stored = ToTarget(table_.LoadRows(index, first, count));
    if (std::ssize(stored.classes) + stored.dense.NumRows() != count)
      Fail("its targets changed while in use");
    auto target = std::make_unique<RowTarget>();
    if (stored.classes.empty()) target->dense = Matrix(rows.Size(), stored.dense.NumCols());
    for (int32 r = 0; r < rows.Size(); ++r) {
      const int32 source = layout.Source(rows.begin + r) - first;
      if (stored.classes.empty()) {
        std::ranges::copy(stored.dense.Row(source), target->dense.Row(r).begin());
      } else {
        target->classes.push_back(stored.classes[source]);
      }
    }
    return target;
  }

 private:
  /// An utterance's targets come at the rate of its output, or at that of its frames.
  struct Layout {
    int32 length = 0;
    int32 step = 1;

    int32 Source(int32 row) const { return row * step; }
  };

  IndexedTable<T> table_;
  int32 factor_;
  std::vector<Layout> layouts_;
};

}  // namespace

void CheckValues(const Matrix &matrix, std::string_view what) {
  for (int32 r = 0; r < matrix.NumRows(); ++r) {
    for (const BaseFloat value : matrix.Row(r)) {
      if (!std::isfinite(value)) Fail("its {} hold {}, in frame {}", what, value, r);
    }
  }
}

std::unique_ptr<Loss> OpenRowLoss(const std::string &rspecifier, const LossOptions &options,
                                  const Model &model) {
  switch (options.target_type) {
    case TargetType::kAlignment:
      return std::make_unique<FrameLoss<std::vector<int32>>>(rspecifier, options, model.nnet);
    case TargetType::kPosterior:
      return std::make_unique<FrameLoss<Posterior>>(rspecifier, options, model.nnet);
    case TargetType::kMatrix:
      return std::make_unique<FrameLoss<Matrix>>(rspecifier, options, model.nnet);
    default:
      return std::make_unique<LabelLoss>(rspecifier, options, model.nnet);
  }
}

}  // namespace nnetkit
