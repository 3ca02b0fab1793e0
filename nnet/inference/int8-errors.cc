// Stores one layer at a time in int8, and compares the model's output with that in float32.

#include "nnet/inference/int8-errors.h"

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "nnet/components/affine.h"
#include "nnet/compute/layer-inputs.h"
#include "nnet/inference/frame-outputs.h"
#include "nnet/inference/xvectors.h"

namespace nnetkit {
namespace {

double Decibels(ConstMatrixView exact, ConstMatrixView rough) {
  double signal = 0, noise = 0;
  for (int32 r = 0; r < exact.rows; ++r) {
    for (int32 c = 0; c < exact.cols; ++c) {
      signal += double{exact(r, c)} * exact(r, c);
      noise += std::pow(double{rough(r, c)} - exact(r, c), 2);
    }
  }
  if (!std::isfinite(signal + noise)) Fail("the model's output is not finite");
  return noise == 0 ? INFINITY : 10 * std::log10(signal / noise);
}

}  // namespace

Int8Errors MeasureInt8Errors(const Nnet &nnet, const ComputeOptions &options,
                             const std::optional<XvectorOptions> &xvector,
                             std::span<const UtteranceView> utterances) {
  const auto run = [&](Nnet copy, const std::string &precision) {
    const Device device = OpenDevice({.precision = precision, .num_threads = options.num_threads});
    const DeviceScope scope(device);
    const Engine engine({std::move(copy)}, options);
    return xvector ? XvectorExtractor(engine, *xvector).Compute(utterances)
                   : ComputeFrameOutputs(engine, utterances).TakeAll();
  };
  const Matrix exact = run(nnet.Copy(), "fp32");
  Int8Errors errors = {.together = Decibels(exact, run(nnet.Copy(), "int8"))};

  LayerInputs inputs;
  AddLayerInputs(BuildGraph(nnet, {{options.output_node}}), true, inputs);
  for (const auto &[index, input] : inputs) {
    if (!input.suits_low_precision) continue;
    Nnet copy = nnet.Copy();
    auto *const layer = dynamic_cast<WeightedComponent *>(&copy.GetComponent(index));
    if (layer == nullptr) continue;
    layer->Store(StoredWeights::InInt8(HostMirror(layer->Map().weights).View(), input.expected));
    errors.layers.push_back(
        {nnet.ComponentName(index), Decibels(exact, run(std::move(copy), "int8"))});
  }
  std::ranges::stable_sort(errors.layers, {}, &Int8Errors::Layer::alone);
  return errors;
}

}  // namespace nnetkit
