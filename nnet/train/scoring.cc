#include "nnet/train/scoring.h"

#include "cudamatrix/kernels.h"
#include "nnet/chain/ctc.h"
#include "nnet/compute/optimize.h"
#include "nnet/inference/engine.h"
#include "nnet/inference/gpu-sample.h"
#include "nnet/train/class-names.h"

namespace nnetkit {

Score ScoreModel(Model model, const std::string &features, const std::string &targets,
                 const DataOptions &options, ProgressListener &progress, Confusion *confusion) {
  const std::unique_ptr<Loss> loss = OpenLoss(targets, options.loss, model);
  const Engine engine(std::move(model), {.output_node = options.loss.output_node});
  const Graph &graph = engine.GetGraph();
  const Corpus corpus(graph, IndexedTable<Matrix>(features), loss.get(),
                      ForScoring(options.corpus));
  const ExampleSource source(graph, corpus, ForScoring(options.examples, *loss));
  progress.Begin(corpus.Size(), "");
  return Evaluate(graph, source, source.InOrder(), confusion, &progress) += corpus.ScoreOfSkipped();
}

void Transcribe(Model model, const std::string &features, const DataOptions &options,
                ProgressListener &progress,
                const std::function<void(const std::string &, const std::string &)> &heard) {
  const std::string &node = options.loss.output_node;
  if (node == "output" && (model.acoustic || model.nnet.FindNode(XentNode(node)) != nullptr))
    Fail("the model's outputs are pdfs, and not the tokens of CTC; nnet-recognize decodes those");
  const ClassNames names(options.loss.label_table);
  const int32 blank = names.Blank(options.loss.blank);
  const Engine engine(std::move(model), {.output_node = node});
  const Graph &graph = engine.GetGraph();
  InContext("the blank", [&] { CheckClass(blank, graph.Output().dim); });
  const Corpus corpus(graph, IndexedTable<Matrix>(features), nullptr, options.corpus);
  ExampleOptions whole = options.examples;
  whole.chunk_size = 0;
  const ExampleSource source(graph, corpus, whole);
  const auto decode = [&](std::span<const Example> batch, const LoadedExamples &loaded,
                          const std::vector<Value> &outputs) {
    CuArray<int32> largest(outputs[0].view.rows);
    cu::Run(cu::ArgMax{outputs[0].view, largest});
    const std::vector<int32> best = largest.ToHost();
    for (size_t n = 0, row = 0; n < batch.size(); row += loaded.pieces[n++].outputs.count) {
      const std::span path = std::span(best).subspan(row, loaded.pieces[n].outputs.count);
      std::string tokens;
      for (const int32 token : Spelling(path, blank)) tokens += ' ' + names.Name(token);
      heard(corpus.Key(batch[n].utterance), tokens);
    }
  };
  progress.Begin(corpus.Size(), "");
  ForEachBatch(graph, source, source.InOrder(), false, decode, &progress);
}

bool UpdateStats(Nnet &nnet, const std::string &features, const DataOptions &options,
                 int32 minibatch_size, ProgressListener &progress) {
  const Graph graph = TrainingGraph(nnet, {{options.loss.output_node}});
  CheckGpuOnSample(nnet, {{options.loss.output_node}}, /*training=*/false);
  const Corpus corpus(graph, IndexedTable<Matrix>(features), nullptr, options.corpus);
  const ExampleSource source(graph, corpus, options.examples);
  progress.Begin(corpus.Size(), "");
  return RenewStats(nnet, graph, source, source.Shuffled(0), {minibatch_size, true}, {}, &progress);
}

}  // namespace nnetkit
