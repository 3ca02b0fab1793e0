#include "nnet/model/storage.h"

#include <set>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/components/affine.h"
#include "nnet/compute/prepare.h"

namespace nnetkit {
namespace {

Storage ParseStorage(std::string_view form) {
  if (form == "int8") return Storage::kInt8;
  if (form == "float16") return Storage::kFloat16;
  if (form == "float32") return Storage::kFloat32;
  Fail("--store must be int8, float16 or float32, got {}", Quoted(form));
}

std::set<int32> ReadersOfFeatures(const Nnet &nnet) {
  std::set<int32> readers;
  for (const Node &node : nnet.Nodes()) {
    if (node.kind != Node::Kind::kOutput) continue;
    const Graph graph = BuildGraph(nnet, {{node.name}});
    const std::vector<bool> raw = FindRawFeatures(graph);
    for (const Step &step : graph.steps) {
      ForEachRead(step, [&](const Read &read) {
        if (raw[read.step]) readers.insert(step.ComponentIndex());
      });
    }
  }
  return readers;
}

}  // namespace

void SetStorage(std::string_view form, Nnet &nnet) {
  const Storage storage = ParseStorage(form);
  const std::set<int32> wider =
      storage == Storage::kInt8 ? ReadersOfFeatures(nnet) : std::set<int32>();
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    for (Component *leaf : Leaves(nnet.GetComponent(c))) {
      if (auto *weighted = dynamic_cast<WeightedComponent *>(leaf))
        weighted->SetStorage(wider.contains(c) ? Storage::kFloat16 : storage);
    }
  }
}

}  // namespace nnetkit
