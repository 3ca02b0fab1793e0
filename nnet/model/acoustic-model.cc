#include "nnet/model/acoustic-model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "matrix/error.h"
#include "matrix/io/file.h"
#include "matrix/io/input.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "nnet/compute/graph.h"
#include "nnet/fst/transition-model.h"
#include "nnet/model/describe.h"

namespace nnetkit {

int32 NumPdfs(const Nnet &nnet) { return nnet.OutputDim(nnet.GetNode("output")); }

Model ReadAcousticModel(const std::string &rxfilename) {
  Model model = ReadModel(rxfilename);
  if (!model.acoustic) {
    Fail("{}: this is a raw network, without a transition model; nnet-am-init adds one",
         rxfilename);
  }
  return model;
}

void WriteAcousticModel(Model model, const std::string &wxfilename, bool binary) {
  const Nnet &nnet = model.nnet;
  AcousticParts &parts = model.acoustic.value();
  const Context context = InContext("the network does not suit a .mdl", [&] {
    nnet.GetNode("input");
    return BuildGraph(nnet).ContextOf(kInputAxis);
  });
  parts.left_context = context.left;
  parts.right_context = context.right;
  if (!parts.priors.empty() && std::ssize(parts.priors) != NumPdfs(model.nnet)) {
    Warn("the {} priors are dropped, since the network now has {} outputs", parts.priors.size(),
         NumPdfs(model.nnet));
    parts.priors.clear();
  }
  WriteModel(model, wxfilename, binary);
}

void WriteDerivedNnet(Nnet nnet, std::span<const std::string> sources,
                      const std::string &wxfilename, bool binary) {
  const std::string path = PathOfFileUrl(wxfilename).value_or(std::string(Trim(wxfilename)));
  const std::optional<FileId> replaced = IdentifyFile(path);
  const auto is_replaced = [&](const std::string &source) {
    const InputName name(source);
    return replaced == IdentifyFile(name.kind == InputName::kStandard ? "/dev/stdin" : name.target);
  };
  Model old =
      replaced && std::ranges::any_of(sources, is_replaced) ? ReadModel(wxfilename) : Model();
  if (!old.acoustic) return WriteNnet(nnet, wxfilename, binary);
  InContext("will not replace " + path, [&] {
    const int32 old_outputs = NumPdfs(old.nnet);
    old.nnet = std::move(nnet);
    if (NumPdfs(old.nnet) != old_outputs) CheckOutputs(old);
  });
  WriteAcousticModel(std::move(old), wxfilename, binary);
}

void CheckOutputs(const Model &model) {
  const AcousticParts &parts = model.acoustic.value();
  const int32 pdfs = TransitionModel::FromBytes(parts.transition_model, parts.binary).NumPdfs();
  if (NumPdfs(model.nnet) != pdfs)
    Fail("the network has {} outputs, but the transition model has {} pdfs", NumPdfs(model.nnet),
         pdfs);
}

void SetPriors(ConstVectorView counts, Model &model) {
  if (std::ssize(counts) != NumPdfs(model.nnet))
    Fail("there are {} counts for {} pdfs", counts.size(), NumPdfs(model.nnet));
  for (const BaseFloat count : counts) {
    if (count < 0 || !std::isfinite(count))
      Fail("a count must be finite and at least 0, got {}", count);
  }
  const double sum = std::accumulate(counts.begin(), counts.end(), 0.0);
  if (sum == 0) Fail("all counts are 0");
  Vector &priors = model.acoustic.value().priors;
  priors.clear();
  for (const BaseFloat count : counts) priors.push_back(static_cast<BaseFloat>(count / sum));
}

std::string AcousticInfo(const Model &model) {
  const Nnet &nnet = model.nnet;
  const auto dim_of = [&](const std::string &name) {
    const Node *node = nnet.FindNode(name);
    return node == nullptr ? -1 : nnet.OutputDim(*node);
  };
  const Vector &priors = model.acoustic.value().priors;
  std::string text =
      fmt::format("input-dim: {}\nivector-dim: {}\nnum-pdfs: {}\nprior-dimension: {}\n",
                  dim_of("input"), dim_of("ivector"), dim_of("output"), priors.size());
  if (!priors.empty()) {
    text += fmt::format("prior-sum: {:g}\nprior-min: {:g}\nprior-max: {:g}\n",
                        std::accumulate(priors.begin(), priors.end(), 0.0),
                        std::ranges::min(priors), std::ranges::max(priors));
  }
  return text + "# Nnet info follows.\n" + Info(nnet);
}

}  // namespace nnetkit
