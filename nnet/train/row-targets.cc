// The tables of labels, and of frames' targets.

#include <cmath>
#include <unordered_map>

#include "matrix/log.h"
#include "nnet/train/class-names.h"
#include "nnet/train/row-loss.h"

namespace nnetkit {
namespace {

/// Kaldi's allowance for targets that are more or fewer than the frames.
constexpr int32 kLengthTolerance = 2;
/// Beyond this, the square of a value, summed over a minibatch, overflows a float.
constexpr BaseFloat kLargestValue = 1e15f;

class RowLoss : public Loss {
 public:
  RowLoss(const LossOptions &options, const Nnet &nnet)
      : node_(nnet.GetNode(options.output_node)), dim_(nnet.OutputDim(node_)) {
    if (node_.objective != Objective::kLinear) return;
    const bool has_classes = options.target_type != TargetType::kMatrix;
    if (has_classes) RequireLogProbabilities(nnet, node_.name);
    learns_posteriors_ = has_classes || GivesLogProbabilities(nnet, node_.name);
    if (learns_posteriors_) return;
    Warn(
        "the output has objective=linear but no LogSoftmaxComponent, so its loss may have no "
        "bound");
  }

  std::vector<std::string> Outputs() const final { return {node_.name}; }
  bool LearnsPosteriors() const final { return learns_posteriors_; }

 protected:
  Result Measure(const Request &request) const final {
    return ComputeRowLoss(node_.objective, request);
  }

  /// ToTarget checks what a table holds against the network's output.
  RowTarget ToTarget(Posterior posterior) const {
    for (const auto &frame : posterior) {
      for (const auto &[index, weight] : frame) {
        CheckClass(index, dim_);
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
  bool learns_posteriors_ = false;
};

/// Labels are small enough to keep in memory.
class LabelLoss final : public RowLoss {
 public:
  LabelLoss(const std::string &rspecifier, const LossOptions &options, const Nnet &nnet)
      : RowLoss(options, nnet), reader_(rspecifier), names_(options.label_table) {
    while (auto entry = reader_.Next()) {
      if (!labels_.emplace(entry->key, entry->value).second) {
        Fail("{}: {} has two labels", rspecifier, Quoted(entry->key));
      }
    }
  }

  Scope GetScope() const override { return Scope::kPooled; }
  bool Has(const std::string &key) const override { return labels_.contains(key); }
  double NumTrials(const std::string & /*key*/) const override { return 1; }

  std::string Admit(const Utterance &utterance, Checksum &checksum) override {
    checksum.Add(ToTarget(Label(utterance.key)).classes[0]);
    return "";
  }

  std::unique_ptr<Target> Load(const std::string &key, IndexRange /*rows*/) const override {
    return std::make_unique<RowTarget>(ToTarget(Label(key)));
  }

 private:
  std::vector<int32> Label(const std::string &key) const {
    return {names_.Number(labels_.at(key))};
  }

  SequentialReader<std::string> reader_;  // While it lives, its file cannot become an output.
  ClassNames names_;
  std::unordered_map<std::string, std::string> labels_;
};

template <class T>
class FrameLoss final : public RowLoss {
 public:
  FrameLoss(const std::string &rspecifier, const LossOptions &options, const Model &model)
      : RowLoss(options, model.nnet), table_(rspecifier), layouts_(table_.Size()) {
    table_.RequireUniqueKeys();
    if (options.target_type == TargetType::kTransitionIds)
      transitions_ = TransitionModelOf(model, options, "--target-type=transition-ids");
  }

  Scope GetScope() const override { return Scope::kFrame; }
  bool Has(const std::string &key) const override { return table_.Find(key).has_value(); }

  std::string Admit(const Utterance &utterance, Checksum &checksum) override {
    const auto &[key, frames, factor, rows, for_scoring] = utterance;
    const int64 index = table_.Find(key).value();
    const RowTarget all = Convert(table_.Load(index));
    for (const auto &frame : all.classes) checksum.Add(frame);
    checksum.Add(all.dense);
    const int32 length = static_cast<int32>(all.classes.size()) + all.dense.NumRows();
    const bool one_for_each_frame = rows == DivideUp(frames, factor);
    const bool at_frame_rate =
        one_for_each_frame && std::abs(length - frames) < std::abs(length - rows);
    if (length == 0 || std::abs(length - (at_frame_rate ? frames : rows)) >
                           (one_for_each_frame ? kLengthTolerance : 0)) {
      Fail("the lengths disagree: it has {} targets, but its {} frames give {} outputs", length,
           frames, rows);
    }
    layouts_[index] = {length, at_frame_rate ? factor : 1};
    return "";
  }

  std::unique_ptr<Target> Load(const std::string &key, IndexRange rows) const override {
    const int64 index = table_.Find(key).value();
    const Layout layout = layouts_[index];
    const int32 first = layout.Source(rows.begin);
    const int32 count = layout.Source(rows.end - 1) + 1 - first;
    const RowTarget stored = Convert(table_.LoadRows(index, first, count));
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
    int32 stride = 1;

    /// The last target stands for any that are missing.
    int32 Source(int32 row) const { return std::min(row * stride, length - 1); }
  };

  RowTarget Convert(T stored) const {
    if constexpr (std::is_same_v<T, std::vector<int32>>) {
      if (!transitions_) {
        return InContext("an alignment holds pdfs, unless --target-type=transition-ids",
                         [&] { return ToTarget(stored); });
      }
      for (int32 &value : stored) value = transitions_->Pdf(value);
    }
    return ToTarget(std::move(stored));
  }

  IndexedTable<T> table_;
  std::vector<Layout> layouts_;
  std::optional<TransitionModel> transitions_;
};

}  // namespace

void CheckValues(const Matrix &matrix, std::string_view what) {
  for (int32 r = 0; r < matrix.NumRows(); ++r) {
    for (const BaseFloat value : matrix.Row(r)) {
      if (std::abs(value) <= kLargestValue) continue;
      Fail("its {} hold {}, in frame {}; the limit is {:g}", what, value, r, kLargestValue);
    }
  }
}

std::unique_ptr<Loss> OpenRowLoss(const std::string &rspecifier, const LossOptions &options,
                                  const Model &model) {
  switch (options.target_type) {
    case TargetType::kAlignment:
    case TargetType::kTransitionIds:
      return std::make_unique<FrameLoss<std::vector<int32>>>(rspecifier, options, model);
    case TargetType::kPosterior:
      return std::make_unique<FrameLoss<Posterior>>(rspecifier, options, model);
    case TargetType::kMatrix:
      return std::make_unique<FrameLoss<Matrix>>(rspecifier, options, model);
    default:
      return std::make_unique<LabelLoss>(rspecifier, options, model.nnet);
  }
}

}  // namespace nnetkit
