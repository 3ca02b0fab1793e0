#include "nnet/train/backprop.h"

#include <numeric>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/compute/optimize.h"
#include "nnet/inference/engine.h"
#include "nnet/inference/gpu-sample.h"

namespace nnetkit {
namespace {

/// The derivatives end to end, checked against the outputs that they belong to.
Value StackDerivatives(const MatrixTable &derivs, const MatrixTable &features,
                       std::span<const Piece> pieces, CuConstView output) {
  Value stacked(output.rows, output.cols);
  for (int32 n = 0, row = 0; n < std::ssize(features); row += pieces[n++].outputs.count) {
    const std::string key = Quoted(features[n].key);
    if (n >= std::ssize(derivs) || derivs[n].key != features[n].key) {
      Fail("the derivative of {} is missing; keys must come in the features' order", key);
    }
    const ConstMatrixView deriv = derivs[n].value;
    const int32 rows = pieces[n].outputs.count;
    if (deriv.rows != rows || (rows > 0 && deriv.cols != output.cols)) {
      Fail("the derivative of {} has the shape {} x {}, but its output is {} x {}", key, deriv.rows,
           deriv.cols, rows, output.cols);
    }
    if (rows > 0) Upload(deriv, stacked.view.RowRange(row, rows));
  }
  if (derivs.size() > features.size())
    Fail("{} has no features", Quoted(derivs[features.size()].key));
  return stacked;
}

/// Cuts `rows` into an entry for each key of `table`, of the lengths that `length` gives.
MatrixTable SplitRows(CuConstView rows, const MatrixTable &table, const auto &length) {
  MatrixTable split;
  for (int32 n = 0, row = 0; n < std::ssize(table); row += length(n++))
    split.push_back({table[n].key, ToHost(rows.RowRange(row, length(n)))});
  return split;
}

}  // namespace

Derivatives Backprop(Nnet &nnet, const MatrixTable &features, const MatrixTable &out_derivs,
                     bool training) {
  const Graph graph = TrainingGraph(nnet);
  if (!training) WarnOfMissingStats(nnet, graph);
  CheckGpuOnSample(nnet, {}, training);
  std::vector<Piece> pieces;
  for (const auto &[key, matrix] : features) {
    pieces.push_back(PieceWithContext(graph, matrix, 0, matrix.NumRows()));
    pieces.back().window.end = std::max(pieces.back().window.end, matrix.NumRows());
  }
  std::vector<uint64> seeds(pieces.size());
  std::iota(seeds.begin(), seeds.end(), 0);

  Runner runner(graph, {.training = training, .backward = true});
  const Value output = runner.Forward(pieces, seeds)[0];
  if (training) runner.StoreStats(nnet);
  Gradients gradients = ZeroGradients(nnet);
  const Value in_deriv = runner.Backward(
      {StackDerivatives(out_derivs, features, pieces, output.view)}, gradients, true);
  if (in_deriv.owner == nullptr) Fail("the output does not depend on the features");

  Derivatives result = {
      SplitRows(output.view, features, [&](int32 n) { return pieces[n].outputs.count; }),
      SplitRows(in_deriv.view, features, [&](int32 n) { return features[n].value.NumRows(); })};
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    Vector flat;
    for (const Gradient &gradient : gradients[c]) {
      const Matrix host = ToHost(gradient.value);
      flat.insert(flat.end(), host.View().data, host.View().data + host.View().Size());
    }
    if (!flat.empty()) result.of_parameters.push_back({nnet.ComponentName(c), std::move(flat)});
  }
  return result;
}

}  // namespace nnetkit
