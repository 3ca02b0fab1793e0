#include "tests/nnet/networks.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "matrix/io/input.h"
#include "tests/nnet/component-runner.h"

#include "nnet/model/model-file.h"
#include "tests/scratch.h"

namespace nnetkit::test {

std::string Layer(const std::string &name, const std::string &component, const std::string &input) {
  return fmt::format(
      "component name={0} type={1}\ncomponent-node name={0} component={0} input={2}\n", name,
      component, input);
}

PreparedModel Prepare(const std::string &config, const ComputeOptions &options) {
  const ScratchFolder folder;
  WriteNnet(NnetFromConfig(config), "model.raw", true);
  return PreparedModel("model.raw", options);
}

std::string Network(int32 dim, const std::string &layers, const std::string &output) {
  return fmt::format("input-node name=input dim={}\n{}output-node name=output input={}", dim,
                     layers, output);
}

std::string WideTdnn() {
  return Network(
      70,
      Layer("a", "TdnnComponent input-dim=70 output-dim=65 time-offsets=-1,0", "input") +
          Layer("b", "RectifiedLinearComponent dim=65", "a") +
          Layer("c", "TdnnComponent input-dim=65 output-dim=70 time-offsets=-3,0,3", "b") +
          Layer("d", "NoOpComponent dim=70", "Sum(c, Scale(0.5, input))"),
      "d");
}

Matrix Ramp(int32 rows) {
  Matrix ramp(rows, 1);
  for (int32 r = 0; r < rows; ++r) ramp(r, 0) = static_cast<BaseFloat>(r + 1);
  return ramp;
}

Nnet NnetFromConfig(const std::string &config, uint64 seed) {
  RandomEngine random(seed);
  Input input = Input::FromBytes(config);
  Nnet nnet;
  nnet.ApplyConfig(input, random);
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    Component &component = nnet.GetComponent(c);
    if ((component.Properties() & kStoresStats) == 0) continue;
    ComponentRun run(component, {6}, true);
    run.Forward(Gaussian(6, component.InputDim(), random));
    run.StoreStats();
  }
  return nnet;
}

Matrix Gaussian(int32 rows, int32 cols, RandomEngine &random) {
  Matrix matrix(rows, cols);
  std::normal_distribution<BaseFloat> normal;
  for (int32 r = 0; r < rows; ++r) {
    for (BaseFloat &value : matrix.Row(r)) value = normal(random);
  }
  return matrix;
}

double Distance(ConstMatrixView a, ConstMatrixView b) {
  return a.rows == b.rows ? Distance(ValuesOf(a), ValuesOf(b)) : INFINITY;
}

Results RunPieces(Nnet &nnet, const Graph &graph, std::span<const Piece> pieces,
                  const Matrix *out_deriv, bool training) {
  const bool backward = out_deriv != nullptr;
  std::vector<uint64> seeds(pieces.size());
  std::iota(seeds.begin(), seeds.end(), 0);
  Runner runner(graph, {.training = training, .backward = backward});
  Results results = {ToHost(runner.Forward(pieces, seeds)[0].view)};
  if (!backward) return results;
  Gradients gradients = ZeroGradients(nnet);
  results.features_deriv =
      ToHost(runner.Backward({Value(CuMatrix(*out_deriv))}, gradients, true).view);
  for (const std::vector<Gradient> &of_component : gradients) {
    for (const Gradient &gradient : of_component)
      results.gradients.push_back(ToHost(gradient.value));
  }
  return results;
}

}  // namespace nnetkit::test
