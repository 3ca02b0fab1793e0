#include "tests/nnet/compute/naive-evaluator.h"

#include <algorithm>

namespace nnetkit::test {
namespace {

using Kind = Term::Kind;

int32 Modulo(int32 a, int32 n) { return (a % n + n) % n; }

/// The one output row of a call.
struct OneRow {
  explicit OneRow(int32 input_rows) : range{0, input_rows}, device_range(std::span(&range, 1)) {}
  Rows Get() const { return {{&frame, 1}, {&range, 1}, device_range}; }

  Frame frame;
  const IndexRange range;
  CuArray<IndexRange> device_range;
};

}  // namespace

NaiveEvaluator::Index NaiveEvaluator::Moved(const Term &term, Index at) {
  if (term.kind == Kind::kOffset) return {at.t + term.number, at.x + term.x_offset};
  if (term.kind == Kind::kRound) return {at.t - Modulo(at.t, term.number), at.x};
  return term.kind == Kind::kReplaceT ? Index{term.number, at.x} : Index{at.t, term.number};
}

std::vector<std::pair<NaiveEvaluator::Index, bool>> NaiveEvaluator::Reads(const Node &node,
                                                                          Index at) const {
  if (node.kind != Node::Kind::kComponent) return {{at, true}};
  const Component &component = nnet_.GetComponent(nnet_.ComponentIndex(node));
  std::vector<std::pair<Index, bool>> reads;
  if (const std::optional<Window> window = component.GetWindow()) {
    const int32 start = at.t - Modulo(at.t, window->period);
    if (start != at.t && !window->holds) return {};
    for (int32 t = start - window->left; t <= start + window->right; t += window->stride)
      reads.push_back({{t, at.x}, false});
  } else if ((component.Properties() & kDistributes) != 0) {
    const int32 blocks = component.InputDim() / component.OutputDim();
    reads.push_back({{at.t, (at.x - Modulo(at.x, blocks)) / blocks}, true});
  } else {
    for (const Tap &tap : component.Taps())
      reads.push_back({{at.t + tap.offset, at.x}, tap.required});
  }
  return reads;
}

bool NaiveEvaluator::Exists(const Node &node, Index at) {
  if (node.kind == Node::Kind::kInput) {
    const IndexRange times = node.name == "input" ? piece_.window : IndexRange{0, 1};
    return at.x == 0 && at.t >= times.begin && at.t < times.end;
  }
  const Key key = {&node, at.t, at.x};
  if (exists_.contains(key)) return exists_[key];
  bool any = false;
  for (const auto &[index, required] : Reads(node, at)) {
    const bool exists = Exists(node.input, index);
    if (required && !exists) return exists_[key] = false;
    any = any || exists;
  }
  return exists_[key] = any;
}

bool NaiveEvaluator::Exists(const Descriptor &terms, Index at) {
  return std::all_of(terms.begin(), terms.end(),
                     [&](const Term &term) { return Exists(term, at); });
}

bool NaiveEvaluator::Exists(const Term &term, Index at) {
  switch (term.kind) {
    case Kind::kNode:
      return Exists(nnet_.GetNode(term.node), at);
    case Kind::kConst:
    case Kind::kIfDefined:
      return true;
    case Kind::kSum:
      return Exists(term.args, at);
    case Kind::kFailover:  // The alternative first, since the other may be a recurrence.
      return Exists(term.args[1], at) || Exists(term.args[0], at);
    case Kind::kSwitch:
      return Exists(term.args[Modulo(at.t, static_cast<int32>(term.args.size()))], at);
    default:
      return Exists(term.args[0], Moved(term, at));
  }
}

void NaiveEvaluator::Gather(const Term &term, Index at, int32 row, int32 col, Cell &cell) {
  const auto gather = [&](size_t arg) { Gather(term.args[arg], at, row, col, cell); };
  switch (term.kind) {
    case Kind::kNode:
      cell.edges.push_back(
          {Evaluate(nnet_.GetNode(term.node), at), row, col, nnet_.Dim(term), term.value});
      return;
    case Kind::kConst:
      for (int32 c = 0; c < term.number; ++c) cell.in(row, col + c) += term.value;
      return;
    case Kind::kIfDefined:
      if (Exists(term.args[0], at)) gather(0);
      return;
    case Kind::kSum:
      gather(0);
      return gather(1);
    case Kind::kFailover:
      return gather(Exists(term.args[0], at) ? 0 : 1);
    case Kind::kSwitch:
      return gather(Modulo(at.t, static_cast<int32>(term.args.size())));
    default:
      return Gather(term.args[0], Moved(term, at), row, col, cell);
  }
}

size_t NaiveEvaluator::Evaluate(const Node &node, Index at) {
  const Key key = {&node, at.t, at.x};
  if (evaluated_.contains(key)) return evaluated_[key];
  const int32 dim = nnet_.OutputDim(node);
  Cell cell{.first_col = node.dim_offset, .out = Matrix(1, dim), .deriv = Matrix(1, dim)};
  if (node.name == "input") {
    cell.feature_row = std::clamp(piece_.origin + at.t, 0, piece_.features.rows - 1);
    cell.in = Matrix(piece_.features.RowRange(cell.feature_row, 1));
  } else if (node.name == "ivector") {
    cell.in = Matrix(AsRow(piece_.ivector));
  } else {
    GatherInput(node, at, cell);
  }
  Compute(cell);
  cells_.push_back(std::move(cell));
  return evaluated_[key] = cells_.size() - 1;
}

void NaiveEvaluator::GatherInput(const Node &node, Index at, Cell &cell) {
  if (node.kind == Node::Kind::kComponent) {
    cell.component_index = nnet_.ComponentIndex(node);
    cell.component = &nnet_.GetComponent(cell.component_index);
  }
  int32 width = 0;
  for (const Term &term : node.input) width += nnet_.Dim(term);
  auto reads = Reads(node, at);
  const bool pools = cell.component != nullptr && cell.component->GetWindow();
  if (pools)
    std::erase_if(reads, [&](const auto &read) { return !Exists(node.input, read.first); });
  const auto count = static_cast<int32>(reads.size());
  cell.in = pools ? Matrix(count, width) : Matrix(1, count * width);
  for (int32 i = 0; i < count; ++i) {
    if (!Exists(node.input, reads[i].first)) continue;
    int32 col = pools ? 0 : i * width;
    for (const Term &term : node.input) {
      Gather(term, reads[i].first, pools ? i : 0, col, cell);
      col += nnet_.Dim(term);
    }
  }
  if (cell.component != nullptr && (cell.component->Properties() & kDistributes) != 0) {
    cell.first_col = Modulo(at.x, width / cell.out.NumCols()) * cell.out.NumCols();
    cell.component = nullptr;
  }
}

void NaiveEvaluator::Compute(Cell &cell) const {
  for (const Edge &edge : cell.edges) {
    for (int32 c = 0; c < edge.dim; ++c)
      cell.in(edge.row, edge.col + c) += edge.scale * cells_[edge.source].out(0, c);
  }
  if (cell.component == nullptr)
    return CopyMatrix(cell.in.View().ColRange(cell.first_col, cell.out.NumCols()), cell.out);
  CuMatrix out(1, cell.out.NumCols());
  cell.component->Propagate({.in = CuMatrix(cell.in),
                             .out = out,
                             .rows = OneRow(cell.in.NumRows()).Get(),
                             .memo = &cell.memo});
  cell.out = ToHost(out);
}

std::optional<Matrix> NaiveEvaluator::Forward() {
  const Node &node = nnet_.GetNode("output");
  Matrix output(piece_.outputs.count, nnet_.OutputDim(node));
  for (int32 r = 0; r < output.NumRows(); ++r) {
    const Index at = {piece_.outputs.first + r * piece_.outputs.stride};
    if (!Exists(node, at)) return std::nullopt;
    outputs_.push_back(Evaluate(node, at));
    CopyMatrix(cells_[outputs_.back()].out, output.View().RowRange(r, 1));
  }
  return output;
}

Matrix NaiveEvaluator::Backward(ConstMatrixView out_deriv, Gradients &gradients) {
  for (int32 r = 0; r < out_deriv.rows; ++r)
    cells_[outputs_[r]].deriv = Matrix(out_deriv.RowRange(r, 1));
  Matrix features_deriv(piece_.features.rows, piece_.features.cols);
  for (auto cell = cells_.rbegin(); cell != cells_.rend(); ++cell) {
    Matrix in_deriv(cell->in.NumRows(), cell->in.NumCols());
    if (cell->component == nullptr) {
      CopyMatrix(cell->deriv, in_deriv.View().ColRange(cell->first_col, cell->deriv.NumCols()));
    } else {
      CuMatrix device(in_deriv);
      const CuView view = device;
      cell->component->Backprop({.in_value = CuMatrix(cell->in),
                                 .out_value = CuMatrix(cell->out),
                                 .out_deriv = CuMatrix(cell->deriv),
                                 .in_deriv = &view,
                                 .gradient = gradients[cell->component_index],
                                 .rows = OneRow(cell->in.NumRows()).Get(),
                                 .memo = cell->memo.get()});
      in_deriv = ToHost(view);
    }
    for (int32 c = 0; cell->feature_row >= 0 && c < in_deriv.NumCols(); ++c)
      features_deriv(cell->feature_row, c) += in_deriv(0, c);
    for (const Edge &edge : cell->edges) {
      for (int32 c = 0; c < edge.dim; ++c)
        cells_[edge.source].deriv(0, c) += edge.scale * in_deriv(edge.row, edge.col + c);
    }
  }
  return features_deriv;
}

}  // namespace nnetkit::test
