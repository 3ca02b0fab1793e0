#pragma once

#include "bin/device-flags.h"
#include "bin/progress.h"
#include "nnet/inference/ivector-tables.h"
#include "nnet/train/evaluate.h"

namespace nnetkit {

/// The flags of a tool that reads a Corpus.
struct CorpusFlags {
  void Register(CommandLine &command);
  void RegisterTargets(CommandLine &command);

  bool HasTranscripts() const {
    return loss.target_type == TargetType::kGraph || loss.target_type == TargetType::kCtc;
  }
  /// After Parse: refuses those that do not fit the type of the targets.
  void CheckTargetFlags(const CommandLine &command);
  /// After that. `name` is the model's file.
  std::unique_ptr<Loss> OpenTargets(const std::string &rspecifier, const Model &model,
                                    const std::string &name);
  /// After Parse: opens the i-vectors that the graph needs, and completes `corpus`.
  void Open(const Graph &graph);

  DeviceFlags device;
  CorpusOptions corpus;
  LossOptions loss;
  ExampleOptions examples;
  IvectorTables ivectors;
};

/// Throws "--FLAG reason" if one of `flags` is given though it cannot act.
void RefuseUnless(bool can_act, std::string_view reason, const CommandLine &command,
                  std::initializer_list<const char *> flags);

/// Reports the examples that are done as their share of the utterances.
ProgressCallback CountUtterances(Progress &progress, int64 num_utterances, size_t num_examples);

}  // namespace nnetkit
