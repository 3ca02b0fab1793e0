#pragma once

// The one interface to both back ends. A kernel is a struct of views and options:
//
//   cu::Run(cu::Activate{.function = cu::Activation::kTanh, .in = x, .out = y});
//
// A small kernel that is not worth two versions may be *portable*. It has Rows(), Cols() and
// `NNETKIT_PORTABLE void operator()(int32 row, int32 col) const`, which each back end calls once
// for each cell, in any order. It then needs only its name in the list below, and a check of
// its shapes in kernels.cc.

#include <memory>
#include <variant>

#include "cudamatrix/kernels/channels.h"
#include "cudamatrix/kernels/elementwise.h"
#include "cudamatrix/kernels/gather.h"
#include "cudamatrix/kernels/lstm.h"
#include "cudamatrix/kernels/masks.h"
#include "cudamatrix/kernels/moments.h"
#include "cudamatrix/kernels/paths.h"
#include "cudamatrix/kernels/product.h"
#include "cudamatrix/kernels/reduce.h"
#include "cudamatrix/kernels/row-maps.h"
#include "cudamatrix/kernels/rowwise.h"
#include "cudamatrix/kernels/training.h"
#include "cudamatrix/kernels/update.h"

namespace nnetkit::cu {

// clang-format off
using Kernel = std::variant<
    MatMul, Product,
    AddSparse, ArgMax, ProposeChanges, BoundChanges, ApplyChanges, OrthonormalStep,
    SweepTrellis, TrellisPosteriors, SumLeakyHmm, FinishMmiDeriv,
    Fill, Axpby, Multiply, Activate, DiffActivate,
    Softmax, DiffSoftmax, Normalize, DiffNormalize, RowDots,
    ChannelMoments, ChannelAffine, ChannelSums, DiffChannelNorm,
    CopyRows, MixRows, MixColumns, GatherAxis, ScatterAxis, GatherQuantizedRows,
    Reduce, DiffReduce, RangeMoments, DiffRangeMoments,
    LstmCell, DiffLstmCell,
    MergeMoments, NormScale, NormGradient, NormDerivTerms,
    FinishMoments, DiffFinishMoments, MomentsFromSums, DiffMomentsFromSums,
    DrawMask, ClampSize, ClipFactors, RepeatRowMaps, ExpandRuns, Transpose>;
// clang-format on

template <class K>
concept Portable = requires(const K &kernel) {
  kernel(kernel.Rows(), kernel.Cols());
};

/// Checks the kernel's shapes, and runs it on the active back end, after the thread's earlier ones.
void Run(const Kernel &kernel);

/// Packs weights for Product. With `spans`, the product runs in the active precision, even int8.
/// The spans are the widths of the stretches of an input row that share one scale, and each is made
/// of whole taps. Without spans, the product keeps 16 bits of each number or more.
std::unique_ptr<PreparedWeights> PrepareWeights(CuConstView weights,
                                                std::span<const int32> spans = {});

}  // namespace nnetkit::cu
