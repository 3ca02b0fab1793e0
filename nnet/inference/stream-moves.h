#pragma once

// What a stream has to compute when a piece arrives, and which rows it must keep. That depends only
// on its phase and the piece's length. A stream's clock is put back as it runs, so its phases
// repeat, and each move is worked out once for all the streams of a model.

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "nnet/compute/demand.h"

namespace nnetkit {

/// How far a stream has come, by its own clock. No frame from before t = 0 is still needed.
struct Phase {
  int32 received = 0;
  int32 next_output = 0;
  Known known;

  auto operator<=>(const Phase &) const = default;
};

/// What one piece does to a stream: the work, and the phase after it.
struct Move {
  SequenceShape shape;
  Demand demand;  ///< Empty if no output is due.
  /// The known rows of all steps lie in one array, and so do the kept ones. The offsets say where
  /// each step's rows start, and then where the last one's end.
  std::vector<int64> known_offsets;
  std::vector<int64> kept_offsets;
  int32 rewind = 0;  ///< How far the clock is then put back.
  Phase next;
};

/// Empty if the graph can stream.
std::string WhyNotStreamable(const Graph &graph);

/// Finds and caches the moves of a graph's streams, for any number of threads. The graph must
/// outlive it.
class StreamMoves {
 public:
  /// Throws, with the reason, if the graph cannot stream.
  StreamMoves(const Graph &graph, int32 factor);

  Phase Start() const;
  /// With `ends`, the `frames` are the utterance's last.
  std::shared_ptr<const Move> Find(const Phase &phase, int32 frames, bool ends) const;

  /// How far before the next output a step may still be read.
  int32 History(int32 step) const { return history_[step]; }

 private:
  Move Make(const Phase &phase, int32 frames, bool ends) const;
  SequenceShape ShapeOf(const Phase &phase, int32 last_output, int32 input_end) const;
  void DropDeadRows(Phase &phase) const;
  std::vector<int64> Offsets(const std::vector<FrameSet> &frames) const;
  void Rewind(Move &move) const;

  const Graph &graph_;
  int32 factor_;
  int32 period_;  ///< All that the graph does repeats after so many frames.
  /// A Failover may, at the utterance's end, read rows that nothing reads before.
  bool has_failover_ = false;
  std::vector<int32> running_;  ///< The steps whose windows are running sums.
  std::vector<int32> history_;
  int32 input_history_ = 0;
  int32 lookahead_ = 0;  ///< How far after an output the features may be read.

  /// Guarded by LockAgainstFork.
  mutable std::map<std::tuple<int32, bool, Phase>, std::shared_ptr<const Move>, std::less<>> moves_;
};

}  // namespace nnetkit
