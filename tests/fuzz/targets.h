#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/nnet.h"

namespace nnetkit::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  /// May throw Error, to refuse the input. Anything else that it throws is a finding.
  void (*run)(const std::string &bytes);
  Seeds (*seeds)();
};

std::span<const Target> Targets();

void FuzzAudio(const std::string &bytes);
void FuzzExample(const std::string &bytes);
void FuzzFst(const std::string &bytes);
void FuzzSpeech(const std::string &bytes);
void FuzzTransitionModel(const std::string &bytes);

// The starting inputs, and what they refer to.

Seeds ArchiveSeeds();
Seeds AudioSeeds();
Seeds CheckpointSeeds();
Seeds ConfigSeeds();
Seeds DescriptorSeeds();
Seeds ExampleSeeds();
Seeds FstSeeds();
Seeds ModelSeeds();
Seeds SpecifierSeeds();
Seeds SpeechSeeds();
Seeds TransitionModelSeeds();
Seeds XconfigSeeds();

Nnet FromConfig(const std::string &config);
/// The network that checkpoints are of.
Nnet TrainedNetwork();
/// The file "matrix", which configs and script files may name.
std::string MatrixFile();

}  // namespace nnetkit::fuzz
