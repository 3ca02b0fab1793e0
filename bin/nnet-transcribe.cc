#include "bin/corpus-flags.h"
#include "bin/tools.h"
#include "cudamatrix/kernels.h"
#include "nnet/chain/ctc.h"
#include "nnet/inference/engine.h"
#include "nnet/train/class-names.h"

namespace nnetkit {

void NnetTranscribe(CommandLine &command) {
  CorpusFlags flags;
  flags.examples.chunk_size = 0;
  command.Describe(
      "Prints what a CTC model hears, as Kaldi's text file: the best token of each frame, without "
      "repeats and blanks.",
      "--label-table=tokens.txt --frame-subsampling-factor=3 final.raw scp:feats.scp");
  flags.Register(command);
  command.Flag("label-table", flags.loss.label_table, Role::kFileIn, "The tokens' names");
  command.Flag("blank", flags.loss.blank, Role::kText, "The blank, if not <blk>, <blank> or 0");
  command.Flag("output-node", flags.loss.output_node, Role::kText,
               "The node that has the tokens' scores");
  const auto [in, features] = command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"));

  RefuseUnless(flags.examples.chunk_size == 0,
               "cannot act: a transcript is for its whole utterance", command, {"chunk-size"});
  flags.device.Select(command);
  const ClassNames names(flags.loss.label_table);
  Model model = ReadModel(in);
  if (flags.loss.output_node == "output" && (model.acoustic || model.nnet.FindNode("output-xent")))
    Fail("{}: its outputs are pdfs, and not the tokens of CTC; nnet-recognize decodes such a model",
         in);
  const int32 blank = names.Blank(flags.loss.blank);
  const Engine engine = InContext(
      in, [&] { return Engine(std::move(model), {.output_node = flags.loss.output_node}); });
  flags.Open(engine.GetGraph());
  const Corpus corpus(engine.GetGraph(), features, nullptr, flags.corpus);
  const ExampleSource source(engine.GetGraph(), corpus, flags.examples);
  const auto print = [&](std::span<const Example> batch, const LoadedExamples &loaded,
                         const std::vector<Value> &outputs) {
    CuArray<int32> largest(outputs[0].view.rows);
    cu::Run(cu::ArgMax{outputs[0].view, largest});
    const std::vector<int32> best = largest.ToHost();
    std::string lines;
    for (size_t n = 0, row = 0; n < batch.size(); row += loaded.pieces[n++].outputs.count) {
      lines += corpus.Key(batch[n].utterance);
      for (const int32 token :
           Spelling(std::span(best).subspan(row, loaded.pieces[n].outputs.count), blank))
        lines += ' ' + names.Name(token);
      lines += '\n';
    }
    Print(lines);
  };
  Progress progress(corpus.Size());
  ForEachBatch(engine.GetGraph(), source, source.InOrder(), false, print,
               CountUtterances(progress, corpus.Size(), corpus.Size()));
  progress.Finish(features);
}

}  // namespace nnetkit
