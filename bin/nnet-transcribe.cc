// nnet-transcribe: greedy decoding with a CTC model.

#include "bin/corpus-flags.h"
#include "bin/tools.h"
#include "nnet/train/scoring.h"

namespace nnetkit {

void NnetTranscribe(CommandLine &command) {
  CorpusFlags flags;
  DataOptions data = {.examples = {.chunk_size = 0}};
  command.Describe(
      "Prints what a CTC model hears, as Kaldi's text file: the best token of each frame, without "
      "repeats and blanks.",
      "--label-table=tokens.txt --frame-subsampling-factor=3 final.raw scp:feats.scp");
  flags.Register(command);
  data.RegisterFeatures(command);
  data.RegisterOutput(command);
  const auto [in, features] = command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"));

  RefuseUnless(data.examples.chunk_size == 0, "cannot act: a transcript is for its whole utterance",
               command, {"chunk-size"});
  ProgressBar progress;
  Transcribe(flags.Load(command, in, data), features, data, progress,
             [](const std::string &key, const std::string &tokens) { Print(key + tokens + '\n'); });
  progress.bar.value().Finish(features);
}

}  // namespace nnetkit
