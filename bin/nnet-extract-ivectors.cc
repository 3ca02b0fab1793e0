// nnet-extract-ivectors: the twin of Kaldi's ivector-extract-online2.

#include "bin/progress.h"
#include "bin/tools.h"
#include "speech/ivector/speaker-tables.h"

namespace nnetkit {

void NnetExtractIvectors(CommandLine &command) {
  IvectorOptions options;
  IvectorTableOptions tables;
  command.Describe(
      "Computes online i-vectors, a row for each period. A speaker's utterances build on one "
      "another.",
      "--config=conf/ivector_extractor.conf ark:spk2utt scp:feats.scp ark:ivectors.ark");
  options.Register(command);
  command.Flag("repeat", tables.repeat, "Repeat the rows, so that each frame has one");
  command.Flag("frame-weights-rspecifier", tables.weights, Role::kTableIn,
               "A vector for each utterance: what its frames count as");
  command.Flag("length-tolerance", tables.length_tolerance, 0, INT32_MAX,
               "How many weights may be missing or to spare");
  command.Ignore({"num-threads"});
  const auto [speakers, features, ivectors] = command.Parse(
      TableIn("SPK2UTT-RSPECIFIER"), TableIn("FEATS-RSPECIFIER"), TableOut("IVECTORS-WSPECIFIER"));

  SpeakerIvectors source(options, tables, speakers, features);
  TableWriter<Matrix> writer(ivectors);
  Progress progress;
  source.Run(
      [&](const std::string &key, ConstMatrixView rows, int32 frames) {
        writer.Write(key, rows);
        progress.Add(frames);
      },
      [&](const std::string &key, std::string_view reason) { progress.Skip(key, reason); });
  progress.Finish(speakers);
  writer.Close();
}

}  // namespace nnetkit
