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

bool Pools(const Graph &graph, const Loss *loss) {
  const int32 axis = graph.Output().axis;
  if (loss == nullptr) return axis == kInputAxis && HasWindow(graph, kShortestUtteranceWindow);
  if (loss->GetScope() != Loss::Scope::kPooled) return false;
  if (axis != 1 && (axis != kInputAxis || !HasWindow(graph, 1))) {
    Fail(
        "a label needs one output for each utterance, but the network does not pool over time; add "
        "a ReduceComponent with axes=time, or choose another --target-type");
  }
  return true;
}

}  // namespace

ExampleSource::ExampleSource(const Graph &graph, const Corpus &corpus, ExampleOptions options)
    : graph_(graph), corpus_(corpus), options_(options), pools_(Pools(graph, corpus.GetLoss())) {
  if (pools_) {
    fewest_frames_ = FewestFramesForOneOutput(graph);
  } else {
    period_ = std::lcm(corpus.Options().frame_subsampling_factor, graph.modulus);
  }
  const bool is_whole =
      corpus.GetLoss() != nullptr && GetLoss().GetScope() == Loss::Scope::kUtterance;
  if (options_.chunk_size == 0 || is_whole || (!pools_ && graph.HasStages()))
    options_.chunk_size = INT32_MAX;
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

void ExampleSource::Add(const Example &example, bool with_target, LoadedExamples &loaded) const {
  const auto &[utterance, frames, shift] = example;
  const CorpusOptions &options = corpus_.Options();
  Piece piece = PieceWithContext(graph_, {}, frames.begin + shift, frames.Size(),
                                 options.frame_subsampling_factor);
  piece.window.begin -= options_.extra_left_context;
  piece.window.end += options_.extra_right_context;
  const IndexRange needed = {piece.origin + piece.window.begin, piece.origin + piece.window.end};
  const Corpus::Data &data =
      loaded.data.emplace_back(corpus_.Load(utterance, pools_ ? frames : needed));
  InContext(corpus_.Describe(utterance), [&] {
    piece.features.rows = corpus_.NumFrames(utterance);  // For the message about too few i-vectors.
    const ConstVectorView ivector =
        IvectorFor(graph_, piece, *data.ivectors, options.online_ivector_period);
    piece.features = data.features;
    piece.origin -= data.first_frame;
    if (pools_) piece = PooledPiece(graph_, data.features, fewest_frames_);
    piece.ivector = ivector;
    loaded.pieces.push_back(piece);
    if (!with_target) return;
    const int32 row = pools_ ? 0 : frames.begin / piece.outputs.stride;
    loaded.targets.push_back(
        GetLoss().Load(corpus_.Key(utterance), {row, row + piece.outputs.count}));
  });
}

LoadedExamples ExampleSource::Load(std::span<const Example> examples, bool with_targets) const {
  LoadedExamples loaded;
  loaded.data.reserve(examples.size());
  for (const Example &example : examples) Add(example, with_targets, loaded);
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
