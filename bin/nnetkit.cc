// One program for all the tools: it runs the one that its own name, or its first argument, names.

#include <unistd.h>

#include "bin/kaldi/twins.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

struct Tool {
  std::string_view name;
  void (*run)(CommandLine &);
  std::string_view summary;
  std::string_view program;  ///< If `run` is null, the tool is in the program nnetkit-PROGRAM.
};

constexpr auto kTools = std::to_array<Tool>({
    {"recognize", nullptr, "turn speech into words, with a model's folder", "audio"},
    {"align", nullptr, "find the times of a transcript's words and phones", "audio"},
    {"fine-tune", nullptr, "adapt a model's folder to transcribed speech", "audio"},
    {"init", NnetInit, "make a model from an xconfig or a config"},
    {"info", NnetInfo, "describe or draw a model"},
    {"copy", NnetCopy, "convert or edit a model"},
    {"int8-errors", NnetInt8Errors, "measure each layer's error in int8"},
    {"average", NnetAverage, "average models"},
    {"compute", NnetCompute, "run a model, for an output at each frame"},
    {"compute-batch", NnetCompute, "the same, with the flags of Kaldi's batch tool"},
    {"xvector-compute", NnetXvectorCompute, "run a model, for one vector for each utterance"},
    {"update-stats", NnetUpdateStats, "recompute a model's BatchNorm statistics"},
    {"train", NnetTrain, "train a model"},
    {"compute-prob", NnetComputeProb, "score a model on labelled data"},
    {"transcribe", NnetTranscribe, "print a CTC model's greedy transcripts"},
    {"chain-train", NnetChainTrain, "train on Kaldi's chain examples, with Kaldi's update"},
    {"chain-compute-prob", NnetChainComputeProb, "score a model on Kaldi's chain examples"},
    {"backprop", NnetBackprop, "compute derivatives for one minibatch"},
    {"am-init", NnetAmInit, "join a network to a transition model, as a .mdl"},
    {"am-info", NnetAmInfo, "describe a .mdl"},
    {"am-copy", NnetAmCopy, "convert or edit a .mdl"},
    {"am-adjust-priors", NnetAmAdjustPriors, "set a .mdl's priors"},
    {"latgen-faster", NnetLatgenFaster, "decode, with Kaldi's search"},
    {"latgen-faster-parallel", NnetLatgenFaster, "the same, searching on several threads"},
    {"align-compiled", NnetAlignCompiled, "align, with Kaldi's search"},
    {"copy-feats", NnetCopyFeats, "copy, convert or compress features"},
    {"make-feats", nullptr, "compute filterbank or MFCC features from audio", "audio"},
    {"extract-ivectors", nullptr, "compute online i-vectors from features", "audio"},
    {"train-mpi", nullptr, "train on several processes, under mpirun", "train-mpi"},
    {"export-onnx", nullptr, "write a model as ONNX", "export-onnx"},
});

constexpr std::string_view kPrefix = "nnet-";

std::string Overview() {
  std::string text =
      "Usage: nnetkit TOOL [options] ARGUMENTS, or nnet-TOOL [options] ARGUMENTS\n"
      "Each tool explains itself with --help.\n\n";
  for (const Tool &tool : kTools) text += fmt::format("  {:<24}{}\n", tool.name, tool.summary);
  return text +
         "\nnnetkit kaldi-path prints a folder that runs Kaldi's scripts on these tools, if it is "
         "first on PATH.\nnnetkit vosk-path prints a folder whose libvosk.so runs Vosk's programs "
         "on nnetkit.\n";
}

const Tool *FindTool(std::string_view name) {
  if (name == kKaldiIvectorTool) name = "extract-ivectors";
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  if (name.starts_with(kKaldiPrefix)) name.remove_prefix(kKaldiPrefix.size());
  const auto *tool = std::ranges::find(kTools, name, &Tool::name);
  return tool == kTools.end() ? nullptr : tool;
}

/// For usage and errors: Kaldi's name if the tool was called by that, and else ours.
std::string ShownName(const Tool &tool, std::string_view called) {
  const bool kaldis = called == kKaldiIvectorTool || called.starts_with(kKaldiPrefix);
  return kaldis ? std::string(called) : fmt::format("{}{}", kPrefix, tool.name);
}

[[noreturn]] void RunSeparateProgram(const Tool &tool, std::string name, char **argv) {
  const std::string path = ProgramFolder() / fmt::format("nnetkit-{}", tool.program);
  argv[0] = name.data();
  execv(path.c_str(), argv);
  Fail("{} was not built; ./configure names the libraries that it needs", tool.name);
}

/// When the first argument is not a tool.
void Explain(std::string_view word) {
  if (word == "--version") return Print(fmt::format("nnetkit {}\n", Version()));
  if (word == "--help" || word == "-h" || word == "help") return Print(Overview());
  if (word == "kaldi-path") return Print(KaldiNamesFolder().string() + '\n');
  if (word == "vosk-path") return Print(KaldiNamesFolder().string() + "-vosk\n");
  if (word.empty()) Fail("name a tool; nnetkit --help lists them");
  std::vector<std::string> names = {"kaldi-path", "vosk-path"};
  for (const Tool &tool : kTools) names.emplace_back(tool.name);
  Fail("unknown tool {}{}", Quoted(word), DidYouMean(word, names));
}

int Main(int argc, char **argv) {
  const std::string_view path = argv[0];
  std::string_view name = path.substr(path.rfind('/') + 1);
  if (FindTool(name) == nullptr) {
    --argc, ++argv;
    name = argc > 0 ? argv[0] : "";
  }
  const Tool *tool = FindTool(name);
  if (tool == nullptr) return ExitStatus("nnetkit", [&] { Explain(name); });
  if (tool->run == nullptr)
    return ExitStatus("nnetkit", [&] { RunSeparateProgram(*tool, ShownName(*tool, name), argv); });
  const auto run = [tool](CommandLine &command) {
    FollowKaldi(tool->name, command);
    tool->run(command);
  };
  return RunTool(ShownName(*tool, name), run, argc, argv);
}

}  // namespace
}  // namespace nnetkit

int main(int argc, char **argv) { return nnetkit::Main(argc, argv); }
