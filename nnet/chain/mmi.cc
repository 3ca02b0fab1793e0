#include "nnet/chain/mmi.h"

#include <numeric>

#include "cudamatrix/cu-array-pair.h"
#include "cudamatrix/kernels.h"

namespace nnetkit {
namespace {

double Total(const auto &values) { return std::accumulate(values.begin(), values.end(), 0.0); }

}  // namespace

MmiResult ComputeMmi(const MmiOptions &options, const Denominator &denominator,
                     const MmiMinibatch &minibatch, bool want_derivs) {
  const CuConstView output = minibatch.output;
  const BaseFloat weight = minibatch.weight;
  const bool has_xent = !minibatch.xent_output.Empty();
  MmiResult result;
  if (want_derivs) result.deriv = CuMatrix(output.rows, output.cols, Init::kUndefined);
  CuMatrix posteriors(want_derivs || has_xent ? output.rows : 0, output.cols);
  const BaseFloat l2 = weight * options.l2_regularize;
  const int64 num_graphs = std::ssize(minibatch.numerators);
  const int64 num_sequences = std::ssize(minibatch.sequences);
  const int32 l2_rows = l2 != 0 ? output.rows : 0;
  const int32 xent_rows = has_xent ? output.rows : 0;
  CuArrayPair<double, BaseFloat> sums(num_graphs + num_sequences, l2_rows + xent_rows);
  SumOverPaths(minibatch.numerators, output, sums.First().Range(0, num_graphs), weight, posteriors);
  denominator.SumOverPaths(output, minibatch.sequences, options.leaky_hmm_coefficient,
                           sums.First().Range(num_graphs, num_sequences), -weight, result.deriv);
  const CuView dots = AsColumn(sums.Second());
  if (l2 != 0) cu::Run(cu::RowDots{.a = output, .b = output, .out = dots.RowRange(0, l2_rows)});
  if (has_xent) {
    cu::Run(cu::RowDots{
        .a = minibatch.xent_output, .b = posteriors, .out = dots.RowRange(l2_rows, xent_rows)});
  }

  const auto [of_paths, of_rows] = sums.ToHost();
  result.objective = weight * (Total(std::span(of_paths).first(num_graphs)) -
                               Total(std::span(of_paths).last(num_sequences)));
  if (l2 != 0) result.l2_term = -0.5 * l2 * Total(std::span(of_rows).first(l2_rows));
  result.xent_objective = Total(std::span(of_rows).last(xent_rows));
  if (!want_derivs) return result;

  const CuVector row_weights(minibatch.row_weights);
  cu::Run(cu::FinishMmiDeriv{output, row_weights, l2, options.out_of_range_regularize,
                             options.xent_regularize, posteriors, result.deriv});
  if (has_xent) result.xent_deriv = std::move(posteriors);
  return result;
}

}  // namespace nnetkit
