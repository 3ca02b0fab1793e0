#pragma once

// The twins of Kaldi's tools also run under its names, nnet3-*, from a folder of their own.
// names.mk lists them, and twins.cc has their defaults and the flags that have no effect.

#include <filesystem>
#include <string_view>

#include "bin/command-line.h"
#include "cudamatrix/device.h"

namespace nnetkit {

inline constexpr std::string_view kKaldiPrefix = "nnet3-";
/// The one twin whose name is not like ours.
inline constexpr std::string_view kKaldiIvectorTool = "ivector-extract-online2";

inline bool HasKaldiName(const CommandLine &command) {
  return command.Tool().starts_with(kKaldiPrefix);
}

/// Makes `tool`, such as "compute", accept the flags that only tune Kaldi's internals. Under
/// Kaldi's name, it also gets the defaults that Kaldi's scripts count on.
void FollowKaldi(std::string_view tool, CommandLine &command);

/// Scripts ask for a GPU whether there is one or not, since a Kaldi without CUDA ignores the flag.
void SelectDeviceOrCpu(DeviceOptions options);

/// The folder of this program, in a build tree or installed.
std::filesystem::path ProgramFolder();
/// The folder of the nnet3-* names.
std::filesystem::path KaldiNamesFolder();

/// For the few uses that a twin lacks, which `what` names: becomes the tool of Kaldi's that comes
/// next on PATH, with the same arguments. Throws if there is none.
[[noreturn]] void HandOverToKaldi(const CommandLine &command, std::string_view what);

}  // namespace nnetkit
