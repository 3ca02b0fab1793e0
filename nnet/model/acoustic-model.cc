#include "nnet/model/acoustic-model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "matrix/error.h"
#include "matrix/log.h"
#include "nnet/compute/graph.h"
#include "nnet/fst/transition-model.h"
#include "nnet/model/describe.h"

namespace nnetkit {

AcousticModel AcousticModel::Read(const std::string &rxfilename) {
  Model model = ReadModel(rxfilename);
  if (!model.acoustic) {
    Fail("{}: this is a raw network, without a transition model; nnet-am-init adds one",
         rxfilename);
  }
  return {std::move(model.nnet), *std::move(model.acoustic)};
}

void AcousticModel::Write(const std::string &wxfilename, bool binary) && {
  const Context context = InContext("the network does not suit a .mdl", [&] {
    nnet.GetNode("input");
    return BuildGraph(nnet).ContextOf(kInputAxis);
  });
  parts.left_context = context.left;
  parts.right_context = context.right;
  if (!parts.priors.empty() && std::ssize(parts.priors) != NumPdfs()) {
    Warn("the {} priors are dropped, since the network now has {} outputs", parts.priors.size(),
         NumPdfs());
    parts.priors.clear();
  }
  WriteModel({std::move(nnet), std::move(parts)}, wxfilename, binary);
}

void AcousticModel::CheckOutputs() const {
  const int32 pdfs = TransitionModel::FromBytes(parts.transition_model, parts.binary).NumPdfs();
  if (NumPdfs() != pdfs)
    Fail("the network has {} outputs, but the transition model has {} pdfs", NumPdfs(), pdfs);
}

void AcousticModel::SetPriors(ConstVectorView counts) {
  if (std::ssize(counts) != NumPdfs())
    Fail("there are {} counts for {} pdfs", counts.size(), NumPdfs());
  for (const BaseFloat count : counts) {
    if (count < 0 || !std::isfinite(count))
      Fail("a count must be finite and at least 0, got {}", count);
  }
  const double sum = std::accumulate(counts.begin(), counts.end(), 0.0);
  if (sum == 0) Fail("all counts are 0");
  parts.priors.clear();
  for (const BaseFloat count : counts) parts.priors.push_back(static_cast<BaseFloat>(count / sum));
}

std::string AcousticModel::Info() const {
  const auto dim_of = [&](const std::string &name) {
    const Node *node = nnet.FindNode(name);
    return node == nullptr ? -1 : nnet.OutputDim(*node);
  };
  const Vector &priors = parts.priors;
  std::string text =
      fmt::format("input-dim: {}\nivector-dim: {}\nnum-pdfs: {}\nprior-dimension: {}\n",
                  dim_of("input"), dim_of("ivector"), dim_of("output"), priors.size());
  if (!priors.empty()) {
    text += fmt::format("prior-sum: {:g}\nprior-min: {:g}\nprior-max: {:g}\n",
                        std::accumulate(priors.begin(), priors.end(), 0.0),
                        std::ranges::min(priors), std::ranges::max(priors));
  }
  return text + "# Nnet info follows.\n" + nnetkit::Info(nnet);
}

}  // namespace nnetkit
