// Reads and changes a model's weights by name, and chooses the form in which they are stored.

#include "nnet/model-weights.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "cudamatrix/active-device.h"
#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/components/affine.h"
#include "nnet/compute/layer-inputs.h"
#include "nnet/model/model-file.h"

namespace nnetkit {

void SetStorage(std::string_view form, std::string_view float_layers, Nnet &nnet) {
  if (form != "int8" && form != "float16" && form != "float32")
    Fail("--store must be int8, float16 or float32, got {}", Quoted(form));
  std::set<int32> spared;
  for (const std::string_view pattern : Split(float_layers, ",")) {
    const std::vector<int32> matching = nnet.ComponentsMatching(std::string(pattern));
    if (matching.empty()) Fail("--float-layers: no component matches {}", Quoted(pattern));
    spared.insert(matching.begin(), matching.end());
  }
  LayerInputs inputs;
  for (const Node &node : nnet.Nodes()) {
    if (form == "int8" && node.kind == Node::Kind::kOutput)
      AddLayerInputs(BuildGraph(nnet, {{node.name}}), true, inputs);
  }
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    const bool is_float = form == "float32" || spared.contains(c) || !inputs[c].suits_low_precision;
    for (Component *leaf : Leaves(nnet.GetComponent(c))) {
      auto *const layer = dynamic_cast<WeightedComponent *>(leaf);
      if (layer == nullptr) continue;
      layer->Store(std::nullopt);
      if (is_float) continue;
      const HostMirror weights(layer->Map().weights);
      layer->Store(InContext("component " + Quoted(nnet.ComponentName(c)), [&] {
        return form == "int8" ? StoredWeights::InInt8(weights.View(), inputs[c].expected)
                              : StoredWeights::InFloat16(weights.View());
      }));
    }
  }
}

struct ModelWeights::State {
  explicit State(const std::string &rxfilename) : model(ReadModel(rxfilename)) {
    for (int32 c = 0; c < model.nnet.NumComponents(); ++c) {
      Component &component = model.nnet.GetComponent(c);
      if ((component.Properties() & kUpdatable) == 0) continue;
      const std::vector<CuView> own_views = component.Parameters();
      for (size_t p = 0; const NamedParameter &own : component.NamedParameters()) {
        const std::string name = model.nnet.ComponentName(c) + "." + own.name;
        if (!views.emplace(name, own_views[p++]).second)
          Fail("two parameters are named {}", Quoted(name));
        parameters.push_back({name, own.is_vector});
      }
    }
  }

  CuView Find(const std::string &name) const {
    if (const auto found = views.find(name); found != views.end()) return found->second;
    Fail("there is no parameter named {}{}", Quoted(name),
         DidYouMean(name, parameters, &Parameter::name));
  }

  /// Runs the body of a public function, on the device that holds the model.
  auto Run(const auto &work) const {
    const DeviceScope scope(device);
    return Guarded(work);
  }

  Device device = ActiveDevice();
  Model model;
  std::vector<Parameter> parameters;
  std::unordered_map<std::string, CuView> views;
};

ModelWeights::ModelWeights(const std::string &rxfilename)
    : state_(Guarded([&] { return std::make_unique<State>(rxfilename); })) {}
ModelWeights::ModelWeights(ModelWeights &&other) noexcept = default;
ModelWeights &ModelWeights::operator=(ModelWeights &&other) noexcept = default;
ModelWeights::~ModelWeights() = default;

const std::vector<ModelWeights::Parameter> &ModelWeights::Parameters() const {
  return state_->parameters;
}

Matrix ModelWeights::Get(const std::string &name) const {
  return state_->Run([&] { return ToHost(state_->Find(name)); });
}

void ModelWeights::Set(const std::string &name, ConstMatrixView values) {
  state_->Run([&] {
    const CuView own = state_->Find(name);
    if (values.rows != own.rows || values.cols != own.cols) {
      Fail("{} is {} x {}, not {} x {}", name, own.rows, own.cols, values.rows, values.cols);
    }
    const auto is_finite = [](float x) { return std::isfinite(x); };
    for (int32 r = 0; r < values.rows; ++r) {
      if (!std::all_of(values.Row(r), values.Row(r) + values.cols, is_finite))
        Fail("{}: the values are not all finite", name);
    }
    Upload(values, own);
  });
}

Matrix ModelWeights::ScaleAndOffset(const std::string &component) const {
  return state_->Run([&] {
    const Nnet &nnet = state_->model.nnet;
    const Component &found = nnet.GetComponent(nnet.ComponentIndex({.component = component}));
    const std::optional<ColumnMap> map = found.AsColumnMap();
    if (!map) Fail("component {} is a {}, not a scale and offset", Quoted(component), found.Type());
    Matrix rows(2, found.OutputDim());
    std::ranges::copy(map->scale, rows.Row(0).begin());
    std::ranges::copy(map->offset, rows.Row(1).begin());
    return rows;
  });
}

void ModelWeights::Write(const std::string &wxfilename, bool binary) const {
  state_->Run([&] { WriteModel(state_->model, wxfilename, binary); });
}

}  // namespace nnetkit
