#include "nnet/train/examples.h"

#include <algorithm>
#include <numeric>

#include "matrix/error.h"
#include "nnet/compute/context.h"

namespace nnetkit {
namespace {

/// Kaldi's recipes pool whole utterances by a window of 10000 frames; sliding ones stay near 100.
constexpr int32 kShortestUtteranceWindow = 1000;

bool HasWindow(const Graph &graph, int32 least_span) {
  return std::any_of(graph.steps.begin(), graph.steps.end(), [&](const Step &step) {
    return step.GetWindow() && step.GetWindow()->left + step.GetWindow()->right >= least_span;
  });
}

bool Pools(const Graph &graph, TargetType type) {
  const int32 axis = graph.Output().axis;
  if (type == TargetType::kNone)
    return axis == kInputAxis && HasWindow(graph, kShortestUtteranceWindow);
  if (type != TargetType::kLabel) return false;
  if (axis != 1 && (axis != kInputAxis || !HasWindow(graph, 1))) {
    Fail(
        "a label needs one output for each utterance, but the network does not pool over time; add "
        "a "
        "ReduceComponent with axes=time, or choose another --target-type");
  }
  return true;
}

void AppendTargets(const Targets &from, int32 first, int32 count, Targets &to) {
  if (!from.classes.empty()) {
    const auto begin = from.classes.begin() + first;
    to.classes.insert(to.classes.end(), begin, begin + count);
  }
  if (from.dense.NumRows() == 0) return;
  const int32 row = to.dense.NumRows();
  if (row == 0) to.dense = Matrix(0, from.dense.NumCols());
  to.dense.ResizeRows(row + count);
  CopyMatrix(from.dense.View().RowRange(first, count), to.dense.View().RowRange(row, count));
}

}  // namespace

ExampleSource::ExampleSource(const Graph &graph, const Corpus &corpus, ExampleOptions options)
    : graph_(graph),
      corpus_(corpus),
      options_(options),
      pools_(Pools(graph, corpus.Options().target_type)) {
  if (pools_) {
    fewest_frames_ = FewestFramesForOneOutput(graph);
  } else {
    period_ = std::lcm(corpus.Options().frame_subsampling_factor, graph.modulus);
  }
  if (options_.chunk_size == 0 || (!pools_ && graph.HasStages())) options_.chunk_size = INT32_MAX;
}

std::vector<Example> ExampleSource::InOrder() const {
  std::vector<Example> examples;
  for (int32 u = 0; u < corpus_.Size(); ++u) {
    for (const IndexRange chunk :
         CutFrames(corpus_.NumFrames(u), options_.chunk_size, period_, true))
      examples.push_back({u, chunk});
  }
  return examples;
}

std::vector<Example> ExampleSource::Shuffled(uint64 seed) const {
  RandomEngine random(seed);
  std::vector<Example> examples = options_.random_crop ? std::vector<Example>() : InOrder();
  for (int32 u = 0; options_.random_crop && u < corpus_.Size(); ++u) {
    const int32 size = std::min(corpus_.NumFrames(u), options_.chunk_size);
    const auto start =
        static_cast<int32>(random() % ((corpus_.NumFrames(u) - size) / period_ + 1)) * period_;
    examples.push_back({u, {start, start + size}});
  }
  std::shuffle(examples.begin(), examples.end(), random);
  return examples;
}

Piece ExampleSource::PieceOf(const Corpus::Data &data, IndexRange frames) const {
  const CorpusOptions &options = corpus_.Options();
  Piece piece = PieceWithContext(graph_, data.features, frames.begin, frames.Size(),
                                 options.frame_subsampling_factor);
  piece.window.begin -= options_.extra_left_context;
  piece.window.end += options_.extra_right_context;
  const ConstVectorView ivector =
      IvectorFor(graph_, piece, data.ivectors, options.online_ivector_period);
  if (pools_)
    piece = PooledPiece(graph_, data.features.View().RowRange(frames.begin, frames.Size()),
                        fewest_frames_);
  piece.ivector = ivector;
  return piece;
}

LoadedExamples ExampleSource::Load(std::span<const Example> examples) const {
  LoadedExamples loaded;
  int32 last_loaded = -1;
  for (const Example &example : examples) {
    if (std::exchange(last_loaded, example.utterance) != example.utterance) {
      loaded.data.push_back(std::make_unique<Corpus::Data>(corpus_.Load(example.utterance)));
    }
    const Corpus::Data &data = *loaded.data.back();
    const Piece piece = InContext(corpus_.Describe(example.utterance),
                                  [&] { return PieceOf(data, example.frames); });
    const int32 first_row = pools_ ? 0 : example.frames.begin / piece.outputs.step;
    AppendTargets(data.targets, first_row, piece.outputs.count, loaded.targets);
    loaded.pieces.push_back(piece);
  }
  return loaded;
}

void ExampleSource::NamingUtterances(std::span<const Example> examples,
                                     const std::function<void()> &work) const {
  try {
    work();
  } catch (const SequenceError &error) {
    Fail("{}: {}", corpus_.Describe(examples[error.Sequence()].utterance), error.what());
  }
}

}  // namespace nnetkit
