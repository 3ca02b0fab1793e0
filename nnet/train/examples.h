#pragma once

// From a corpus to minibatches: cutting, shuffling and loading.

#include <span>
#include <vector>

#include "nnet/compute/runner.h"
#include "nnet/train/corpus.h"

namespace nnetkit {

/// Some frames of one utterance.
struct Example {
  int32 utterance = 0;
  IndexRange frames;
  int32 shift = 0;  ///< Its outputs see the features this many frames later.
};

/// Examples in host memory. Its pieces point into its data.
struct LoadedExamples {
  std::vector<Corpus::Data> data;
  std::vector<Piece> pieces;
  std::vector<std::unique_ptr<Target>> targets;  ///< One for each piece, if they are wanted.
};

struct ExampleOptions {
  /// The longest example, in frames; 0 for whole utterances.
  int32 chunk_size = 200;
  /// An epoch takes one chunk of each utterance, from a random place, and not all of them.
  bool random_crop = false;
  int32 extra_left_context = 0;
  int32 extra_right_context = 0;
};

/// Labels are scored on whole utterances, and frames in the chunks that they are trained in.
inline ExampleOptions ForScoring(ExampleOptions options, const Loss &loss) {
  if (loss.GetScope() == Loss::Scope::kPooled) options.chunk_size = 0;
  return options;
}

class ExampleSource {
 public:
  ExampleSource(const Graph &graph, const Corpus &corpus, ExampleOptions options);

  const Loss &GetLoss() const { return *corpus_.GetLoss(); }

  /// In the corpus's order. Each utterance is cut into chunks of nearly one size.
  std::vector<Example> InOrder() const;
  /// The chunks of InOrder, or else the random crops, shuffled.
  std::vector<Example> Shuffled(uint64 seed) const;

  /// Reads only the frames that the examples need.
  LoadedExamples Load(std::span<const Example> examples, bool with_targets = true) const;

  /// Runs `work`, and names the utterance in a SequenceError about one of `examples`.
  void NamingUtterances(std::span<const Example> examples, const std::function<void()> &work) const;

 private:
  void Add(const Example &example, bool with_target, LoadedExamples &loaded) const;

  const Graph &graph_;
  const Corpus &corpus_;
  ExampleOptions options_;
  /// There is one output for each example, and not one for each frame.
  bool pools_;
  int32 fewest_frames_ = 1;
  /// Chunks start at multiples of this.
  int32 period_ = 1;
};

/// Part `index` of `all`, cut into `parts` of nearly one size.
template <class T>
std::span<const T> ShareOf(std::span<const T> all, int64 parts, int64 index) {
  const size_t begin = all.size() * index / parts;
  return all.subspan(begin, all.size() * (index + 1) / parts - begin);
}

/// The number of parts for ShareOf that keeps each to at most `size`.
inline int64 NumShares(size_t total, int32 size) {
  return static_cast<int64>(DivideUp(total, size));
}

}  // namespace nnetkit
