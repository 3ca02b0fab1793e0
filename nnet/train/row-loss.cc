#include "nnet/train/row-loss.h"

#include <algorithm>

#include "cudamatrix/cu-array-pair.h"
#include "cudamatrix/kernels.h"
#include "cudamatrix/sparse.h"

namespace nnetkit {
namespace {

struct Reference {
  int32 likeliest = 0;
  double weight = 0;
};

/// The targets as a matrix, and each row's likeliest class.
Value Assemble(const Loss::Request &request, std::vector<Reference> &references) {
  const CuConstView output = request.outputs[0].view;
  Value matrix(output.rows, output.cols, Init::kZero);
  std::vector<CuSparse::Entry> entries;
  for (const auto &any : request.targets) {
    const auto &target = static_cast<const RowTarget &>(*any);
    if (const int32 rows = target.dense.NumRows(); rows > 0) {
      Upload(target.dense, matrix.view.RowRange(static_cast<int32>(references.size()), rows));
    }
    for (int32 r = 0; r < target.dense.NumRows(); ++r) {
      const ConstVectorView row = target.dense.Row(r);
      references.push_back({static_cast<int32>(std::ranges::max_element(row) - row.begin()), 1});
    }
    for (const auto &row : target.classes) {
      Reference reference;
      BaseFloat largest = 0;
      for (const auto &[index, weight] : row) {
        entries.push_back({static_cast<int32>(references.size()), index, weight});
        reference.weight += weight;
        if (weight > largest) reference.likeliest = index, largest = weight;
      }
      references.push_back(reference);
    }
  }
  assert(std::ssize(references) == output.rows);
  if (!entries.empty()) cu::Run(cu::AddSparse{CuSparse(output.rows, entries).View(), matrix.view});
  return matrix;
}

}  // namespace

Loss::Result ComputeRowLoss(Objective objective, const Loss::Request &request) {
  const CuConstView output = request.outputs[0].view;
  std::vector<Reference> references;
  Loss::Result result = {.derivs = {Assemble(request, references)}};
  const CuView deriv = result.derivs[0].view;
  CuArrayPair<int32, BaseFloat> results(output.rows, output.rows);
  const CuView column = AsColumn(results.Second());
  if (objective == Objective::kLinear) {
    cu::Run(cu::RowDots{.alpha = -1, .a = deriv, .b = output, .out = column});
  } else {
    cu::Run(cu::Axpby{-1, output, 1, deriv});
    cu::Run(cu::RowDots{.alpha = 0.5, .a = deriv, .b = deriv, .out = column});
  }
  cu::Run(cu::ArgMax{output, results.First()});

  const auto [chosen, losses] = results.ToHost();
  for (int32 r = 0; r < output.rows; ++r) {
    const auto [likeliest, weight] = references[r];
    result.score += {losses[r], chosen[r] == likeliest ? weight : 0, weight, weight};
    if (request.confusion != nullptr) (*request.confusion)[{likeliest, chosen[r]}] += weight;
  }
  return result;
}

}  // namespace nnetkit
