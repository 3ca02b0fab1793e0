#pragma once

// The twins of Kaldi's tools also run under its names, nnet3-*, from a folder of their own.

#include <filesystem>
#include <string_view>

#include "bin/command-line.h"

namespace nnetkit {

inline constexpr std::string_view kKaldiPrefix = "nnet3-";

inline bool HasKaldiName(const CommandLine &command) {
  return command.Tool().starts_with(kKaldiPrefix);
}

/// The folder of this program, in a build tree or installed.
std::filesystem::path ProgramFolder();
/// The folder of the nnet3-* names.
std::filesystem::path KaldiNamesFolder();

/// For the few uses that a twin lacks, which `what` names: becomes the tool of Kaldi's that comes
/// next on PATH, with the same arguments. Throws if there is none.
[[noreturn]] void HandOverToKaldi(const CommandLine &command, std::string_view what);

}  // namespace nnetkit
