#pragma once

// What is done with a .mdl: a Model that has a transition model, a context and priors.

#include <span>
#include <string>

#include "nnet/model/model-file.h"

namespace nnetkit {

/// Refuses a raw network.
Model ReadAcousticModel(const std::string &rxfilename);
/// Brings the context up to date with the network, and drops priors that no longer fit it.
void WriteAcousticModel(Model model, const std::string &wxfilename, bool binary);

/// Writes a network that was made from the models in the files `sources`. It is written raw, unless
/// it replaces a .mdl among them, which then keeps its transition model and priors.
void WriteDerivedNnet(Nnet nnet, std::span<const std::string> sources,
                      const std::string &wxfilename, bool binary);

/// The dimension of the node "output".
int32 NumPdfs(const Nnet &nnet);
/// Throws unless the network has an output for each pdf of the transition model.
void CheckOutputs(const Model &model);
/// Scales `counts`, one for each pdf, to sum to 1.
void SetPriors(ConstVectorView counts, Model &model);
/// What nnet-am-info prints.
std::string AcousticInfo(const Model &model);

}  // namespace nnetkit
