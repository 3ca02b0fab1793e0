#pragma once

// A .mdl: a network with a transition model before it, and its context and priors after it.

#include <string>

#include "nnet/model/model-file.h"

namespace nnetkit {

struct AcousticModel {
  /// Refuses a raw network.
  static AcousticModel Read(const std::string &rxfilename);
  /// Brings the context up to date with the network, and drops priors that no longer fit it.
  void Write(const std::string &wxfilename, bool binary) &&;

  int32 NumPdfs() const { return nnet.OutputDim(nnet.GetNode("output")); }
  /// Throws unless the network has an output for each pdf of the transition model.
  void CheckOutputs() const;
  /// Scales `counts`, one for each pdf, to sum to 1.
  void SetPriors(ConstVectorView counts);
  /// What nnet-am-info prints.
  std::string Info() const;

  Nnet nnet;
  AcousticParts parts;
};

}  // namespace nnetkit
