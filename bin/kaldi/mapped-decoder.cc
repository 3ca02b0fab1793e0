#include "bin/kaldi/mapped-decoder.h"

#include "bin/kaldi/graph-table.h"
#include "bin/kaldi/kaldi-program.h"
#include "matrix/error.h"
#include "matrix/io/specifier.h"
#include "matrix/io/token-stream.h"
#include "matrix/threads.h"
#include "nnet/fst/transition-model.h"
#include "nnet/model/model-file.h"

namespace nnetkit {
namespace {

/// Room for several utterances, so that neither side waits for each.
constexpr int32 kScorePipeBytes = 1 << 20;

}  // namespace

MappedDecoder::MappedDecoder(CommandLine &command, std::string program)
    : command_(command), program_(std::move(program)), tool_(command) {
  tool_.RegisterFrameFlags();
  command.Flag("acoustic-scale", acoustic_scale_,
               "The weight of the log-likelihoods in the search");
}

std::string MappedDecoder::Help() const { return fmt::format("Goes on to {}", program_); }

void MappedDecoder::PassValues(std::initializer_list<std::string_view> names, Role role) {
  for (const std::string_view name : names) {
    command_.Flag(name, passed_.emplace_back(Passed{std::string(name)}).value.emplace(), role,
                  Help());
  }
}

void MappedDecoder::PassSwitches(std::initializer_list<std::string_view> names, bool usual) {
  for (const std::string_view name : names) {
    command_.Flag(name, passed_.emplace_back(Passed{.name = std::string(name), .on = usual}).on,
                  Help());
  }
}

std::vector<std::string> MappedDecoder::GivenFlags() const {
  std::vector<std::string> flags = {fmt::format("--acoustic-scale={}", acoustic_scale_),
                                    fmt::format("--verbose={}", command_.Verbosity())};
  for (const auto &[name, value, on] : passed_) {
    if (!command_.Given(name)) continue;
    flags.push_back(fmt::format("--{}={}", name, value.value_or(on ? "true" : "false")));
  }
  return flags;
}

void MappedDecoder::Run(const std::vector<std::string> &arguments, bool pass_num_threads) {
  const std::string &graph = arguments[1], &features = arguments[2];
  AcousticParts acoustic;
  const PreparedModel model = tool_.Load(arguments[0], [&](const Model &read) {
    if (!read.acoustic) Fail("decoding needs a transition model; nnet-am-init adds one");
    acoustic = *read.acoustic;
    tool_.options.use_priors = !acoustic.priors.empty();
  });
  const int32 num_transition_ids = InContext(arguments[0], [&] {
    return TransitionModel::FromBytes(acoustic.transition_model, acoustic.binary)
        .NumTransitionIds();
  });

  KaldiProgram program(program_);
  std::vector<std::string> words = GivenFlags();
  if (pass_num_threads) words.push_back(fmt::format("--num-threads={}", NumThreads()));
  words.push_back(program.FromBytes(TokenBytes(
      acoustic.binary, [&](TokenWriter &writer) { WriteTransitionModel(acoustic, writer); })));

  const KaldiProgram::Sink *scores = nullptr;
  const auto write = [&](const std::string &key, ConstMatrixView rows) {
    (*scores)(key + ' ');
    (*scores)(TokenBytes(true, [&](TokenWriter &writer) { writer.Write(rows); }));
  };
  std::optional<GraphTable> pairs;
  std::optional<SequentialReader<Matrix>> utterances;
  TableJob job;
  // The option "o" lets the search drop each entry once it has looked it up.
  if (IsSpecifier(graph)) {
    job =
        tool_.Start(pairs.emplace(graph, features, num_transition_ids, tool_).Size(), graph, write);
    job.read = [&] { return pairs->NextUtterance(); };
    words.push_back("ark,o:" + program.FromWriter([&](const KaldiProgram::Sink &sink) {
      while (const auto entry = pairs->NextGraph()) sink(*entry);
    }));
  } else {
    job = tool_.Start(utterances.emplace(features, tool_.shard), features, write);
    words.push_back(program.FromFile(graph));
  }
  const auto compute = [&](const KaldiProgram::Sink &sink) {
    scores = &sink;
    ComputeTable(model, job);
    tool_.Finish(job);
  };
  words.push_back("ark,o:" + program.FromWriter(compute, kScorePipeBytes));

  for (size_t i = 3; i < arguments.size(); ++i) words.push_back(program.ToTable(arguments[i]));
  while (words.back().empty()) words.pop_back();
  program.Run(
      std::move(words),
      fmt::format("; is the graph of another model or tree? This model has {} transition-ids",
                  num_transition_ids));
}

}  // namespace nnetkit
