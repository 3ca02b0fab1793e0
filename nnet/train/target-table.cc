#include "nnet/train/target-table.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "matrix/error.h"
#include "matrix/io/symbol-table.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

int32 CheckedClass(int32 index, int32 output_dim) {
  if (index < 0 || index >= output_dim) {
    Fail("the label {} is out of range: the network has the classes 0 to {}", index,
         output_dim - 1);
  }
  return index;
}

/// Small enough to keep in memory.
class LabelTable final : public TargetTable {
 public:
  LabelTable(const std::string &rspecifier, const std::string &symbols, int32 output_dim)
      : reader_(rspecifier), output_dim_(output_dim) {
    if (!symbols.empty()) symbols_.emplace(symbols);
    while (auto entry = reader_.Next()) {
      if (!labels_.emplace(entry->key, entry->value).second) {
        Fail("{}: {} has two labels", rspecifier, Quoted(entry->key));
      }
    }
  }

  bool Has(const std::string &key) const override { return labels_.contains(key); }

  Targets Load(const std::string &key, int32 /*num_frames*/, int32 /*num_rows*/) const override {
    const std::string &label = labels_.at(key);
    const int32 index = symbols_ ? symbols_->Number(label)
                                 : InContext("without --label-table, a label is a number",
                                             [&] { return Parse<int32>(label); });
    return {.classes = {{{CheckedClass(index, output_dim_), 1.0f}}}};
  }

 private:
  SequentialReader<std::string> reader_;  // While it lives, its file cannot become an output.
  int32 output_dim_;
  std::optional<SymbolTable> symbols_;
  std::unordered_map<std::string, std::string> labels_;
};

Targets ToTargets(Posterior posterior, int32 output_dim) {
  for (const auto &frame : posterior) {
    for (const auto &[index, weight] : frame) {
      CheckedClass(index, output_dim);
      if (!std::isfinite(weight)) Fail("a posterior has the weight {}", weight);
    }
  }
  return {.classes = std::move(posterior)};
}

Targets ToTargets(const std::vector<int32> &alignment, int32 output_dim) {
  Targets targets;
  for (const int32 index : alignment)
    targets.classes.push_back({{CheckedClass(index, output_dim), 1.0f}});
  return targets;
}

Targets ToTargets(Matrix matrix, int32 output_dim) {
  if (matrix.NumRows() > 0 && matrix.NumCols() != output_dim) {
    Fail("the targets have dimension {}, but the network's output has {}", matrix.NumCols(),
         output_dim);
  }
  return {.dense = std::move(matrix)};
}

Targets Subsampled(const Targets &all, int32 factor, int32 num_rows) {
  Targets kept;
  for (size_t t = 0; t < all.classes.size(); t += factor) kept.classes.push_back(all.classes[t]);
  if (const ConstMatrixView dense = all.dense; dense.rows > 0) {
    kept.dense = Matrix(ConstMatrixView{dense.data, num_rows, dense.cols, dense.stride * factor});
  }
  return kept;
}

template <class T>
class FrameTargetTable final : public TargetTable {
 public:
  FrameTargetTable(const std::string &rspecifier, int32 factor, int32 output_dim)
      : table_(rspecifier), factor_(factor), output_dim_(output_dim) {}

  bool Has(const std::string &key) const override { return table_.Find(key).has_value(); }

  Targets Load(const std::string &key, int32 num_frames, int32 num_rows) const override {
    Targets targets = ToTargets(table_.Load(table_.Find(key).value()), output_dim_);
    if (targets.NumRows() == num_rows) return targets;
    if (targets.NumRows() != num_frames || num_rows != DivideUp(num_frames, factor_)) {
      Fail("the lengths disagree: it has {} targets, but its {} frames give {} outputs",
           targets.NumRows(), num_frames, num_rows);
    }
    return Subsampled(targets, factor_, num_rows);
  }

 private:
  IndexedTable<T> table_;
  int32 factor_;
  int32 output_dim_;
};

}  // namespace

std::unique_ptr<TargetTable> TargetTable::Open(const std::string &rspecifier,
                                               const CorpusOptions &options, int32 output_dim) {
  const int32 factor = options.frame_subsampling_factor;
  switch (options.target_type) {
    case TargetType::kLabel:
      return std::make_unique<LabelTable>(rspecifier, options.label_table, output_dim);
    case TargetType::kAlignment:
      return std::make_unique<FrameTargetTable<std::vector<int32>>>(rspecifier, factor, output_dim);
    case TargetType::kPosterior:
      return std::make_unique<FrameTargetTable<Posterior>>(rspecifier, factor, output_dim);
    case TargetType::kMatrix:
      return std::make_unique<FrameTargetTable<Matrix>>(rspecifier, factor, output_dim);
    case TargetType::kNone:
      break;
  }
  return nullptr;
}

}  // namespace nnetkit
