#pragma once

// The CPU's kernels. Each family has a file, named as in cudamatrix/kernels/.

#include "cudamatrix/cpu/product.h"
#include "cudamatrix/kernels.h"

namespace nnetkit::cpu {

void Run(const cu::Fill &kernel);
void Run(const cu::Axpby &kernel);
void Run(const cu::Multiply &kernel);
void Run(const cu::Activate &kernel);
void Run(const cu::DiffActivate &kernel);
void Run(const cu::ProposeChanges &kernel);
void Run(const cu::ApplyChanges &kernel);
void Run(const cu::SweepTrellis &kernel);
void Run(const cu::SumLeakyHmm &kernel);
void Run(const cu::FinishMmiDeriv &kernel);
void Run(const cu::Softmax &kernel);
void Run(const cu::DiffSoftmax &kernel);
void Run(const cu::Normalize &kernel);
void Run(const cu::DiffNormalize &kernel);
void Run(const cu::RowDots &kernel);
void Run(const cu::ChannelMoments &kernel);
void Run(const cu::ChannelAffine &kernel);
void Run(const cu::ChannelSums &kernel);
void Run(const cu::DiffChannelNorm &kernel);
void Run(const cu::CopyRows &kernel);
void Run(const cu::MixRows &kernel);
void Run(const cu::MixColumns &kernel);
void Run(const cu::Transpose &kernel);
void Run(const cu::GatherAxis &kernel);
void Run(const cu::ScatterAxis &kernel);
void Run(const cu::GatherQuantizedRows &kernel);
void Run(const cu::Reduce &kernel);
void Run(const cu::DiffReduce &kernel);
void Run(const cu::RangeMoments &kernel);
void Run(const cu::DiffRangeMoments &kernel);
void Run(const cu::LstmCell &kernel);
void Run(const cu::DiffLstmCell &kernel);

}  // namespace nnetkit::cpu
