#include "nnet/chain/mmi.h"

#include <numeric>

#include "cudamatrix/kernels.h"

namespace nnetkit {
namespace {

template <class T>
double Total(const std::vector<T> &values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double Dot(CuConstView a, CuConstView b) {
  CuVector by_row(a.rows);
  cu::Run(cu::RowDots{.a = a, .b = b, .out = {by_row.View().data, a.rows, 1, 1}});
  return Total(by_row.ToHost());
}

}  // namespace

MmiResult ComputeMmi(const MmiOptions &options, const Denominator &denominator,
                     const MmiMinibatch &minibatch, bool want_derivs) {
  const CuConstView output = minibatch.output;
  const BaseFloat weight = minibatch.weight;
  const bool has_xent = !minibatch.xent_output.Empty();
  MmiResult result;
  if (want_derivs) result.deriv = CuMatrix(output.rows, output.cols, Init::kUndefined);
  CuMatrix posteriors(want_derivs || has_xent ? output.rows : 0, output.cols);
  result.objective =
      weight *
      (Total(SumOverPaths(minibatch.numerators, output, weight, posteriors)) -
       Total(denominator.SumOverPaths(output, minibatch.sequences, options.leaky_hmm_coefficient,
                                      -weight, result.deriv)));
  const BaseFloat l2 = weight * options.l2_regularize;
  if (l2 != 0) result.l2_term = -0.5 * l2 * Dot(output, output);
  if (has_xent) result.xent_objective = Dot(minibatch.xent_output, posteriors);
  if (!want_derivs) return result;

  const CuVector row_weights(minibatch.row_weights);
  cu::Run(cu::FinishMmiDeriv{output, row_weights, l2, options.out_of_range_regularize,
                             options.xent_regularize, posteriors, result.deriv});
  if (has_xent) result.xent_deriv = std::move(posteriors);
  return result;
}

}  // namespace nnetkit
