#include "bin/kaldi/twins.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "matrix/error.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "nnet/inference/flags.h"

namespace nnetkit {

namespace fs = std::filesystem;

void FollowKaldi(std::string_view tool, CommandLine &command) {
  if (tool == "am-adjust-priors") command.Ignore({"prior-floor"});
  if (tool == "average") command.Ignore({"num-threads"});
  if (tool.starts_with("chain-")) {
    IgnoreKaldiOptimizationFlags(command);
    command.Ignore({"compiler.cache-capacity", "compiler.use-shortcut", "numerator-graph-threads",
                    "optimization.optimize"});
  }
  if (tool == "chain-compute-prob")
    command.Ignore({"compute-accuracy", "compute-per-dim-accuracy"});
  if (tool == "chain-train") {
    command.Ignore({"binary-write-cache", "read-cache", "write-cache", "cuda-cache-memory",
                    "cuda-memory-proportion"});
  }
  if (tool == "compute-batch") {
    command.Ignore({"edge-minibatch-size", "ensure-exact-final-context", "minibatch-size",
                    "partial-minibatch-factor"});
  }
  if (tool == "xvector-compute") {
    command.Ignore({"acoustic-scale", "cache-capacity", "cached-compiler-in", "cached-compiler-out",
                    "extra-left-context", "extra-left-context-initial", "extra-right-context",
                    "extra-right-context-final", "frame-subsampling-factor", "frames-per-chunk",
                    "use-shortcut"});
  }
  if (!HasKaldiName(command)) return;
  command.Preset("frames-per-chunk", "50");
  command.Preset("num-threads", "1");  // Kaldi's scripts start a job for each core.
}

void SelectDeviceOrCpu(DeviceOptions options) {
  try {
    SelectDevice(options);
  } catch (const Error &error) {
    if (options.use_gpu != "yes" && options.use_gpu != "wait") throw;
    options.use_gpu = "no";
    SelectDevice(options);
    Warn("{}; using the CPU", error.what());
  }
}

fs::path ProgramFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

fs::path KaldiNamesFolder() { return ProgramFolder().parent_path() / "libexec" / "nnetkit"; }

void HandOverToKaldi(const CommandLine &command, std::string_view what) {
  if (!command.PipesAllowed())
    Fail("{} takes Kaldi's own tool, which --allow-pipes=false cannot restrain", what);
  std::vector<std::string> words = command.Words();
  const std::string_view tool = command.Tool();
  words.insert(words.begin(), fmt::format("{}{}", kKaldiPrefix, tool.substr(tool.find('-') + 1)));
  std::vector<char *> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string &word) { return word.data(); });

  std::signal(SIGPIPE, SIG_DFL);
  const char *path = std::getenv("PATH");
  for (const fs::path folder : Split(path == nullptr ? "" : path, ":")) {
    // Such a folder is ours, or another nnetkit's, which would hand the work back.
    std::error_code absent;
    if (fs::canonical(folder, absent).string().ends_with("/libexec/nnetkit")) continue;
    execv((folder / words[0]).c_str(), argv.data());
  }
  Fail("for {} it takes Kaldi's own {}, which is not on PATH", what, words[0]);
}

}  // namespace nnetkit
