#pragma once

// Kaldi's model files: a raw network, or a .mdl that wraps one.

#include <optional>
#include <string>

#include "nnet/nnet.h"

namespace nnetkit {

/// What a .mdl holds beside its network.
struct AcousticParts {
  /// The bytes after <TransitionModel>, up to the end of its closing token. Most tools only carry
  /// these bytes; TransitionModel::FromBytes parses them.
  std::string transition_model;
  bool binary = true;
  int32 left_context = 0;
  int32 right_context = 0;
  Vector priors;  ///< Plain probabilities; empty in chain models.
};

struct Model {
  Nnet nnet;
  std::optional<AcousticParts> acoustic;
};

/// Weights that are stored in 8 or 16 bits become floats, unless the model is only for an Engine.
enum class ModelUse { kAny, kEngine };

Model ReadModel(const std::string &rxfilename, ModelUse use = ModelUse::kAny);
Model ReadModel(Input &input, ModelUse use = ModelUse::kAny);

/// From a .mdl of any kind, a GMM's too, or a file that holds nothing else. The rest stays empty.
AcousticParts ReadTransitionModelFile(const std::string &rxfilename);
void WriteTransitionModel(const AcousticParts &acoustic, TokenWriter &writer);

/// WriteNnet and WriteModel write a file whole or not at all.
void WriteNnet(const Nnet &nnet, const std::string &wxfilename, bool binary);
void WriteModel(const Model &model, const std::string &wxfilename, bool binary);

/// From <Nnet3> to </Nnet3>, as part of a larger stream.
Nnet ReadNnet(TokenReader &reader, ModelUse use = ModelUse::kAny);
void WriteNnet(const Nnet &nnet, TokenWriter &writer);

}  // namespace nnetkit
