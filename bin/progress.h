#pragma once

// A tool's progress bar, and its closing line of totals.

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "matrix/log.h"
#include "matrix/view.h"

namespace nnetkit {

/// Counts utterances and frames. On a terminal it draws a bar, which log lines do not disturb.
class Progress {
 public:
  /// `total` is in utterances. `label`, such as "epoch 3", goes before the bar.
  explicit Progress(std::optional<int64> total = std::nullopt, std::string label = "");
  Progress(const Progress &) = delete;
  ~Progress();

  void Add(int64 frames, int64 utterances = 1);
  /// How much of the only utterance is done, for the bar.
  void SetShare(double share) { share_ = share; }
  /// Warns that an utterance is left out, and counts it.
  void Skip(std::string_view key, std::string_view reason);

  double FramesPerSecond() const;

  /// Logs the utterances, frames and frames/s. Throws if no utterance of `source` was done, unless
  /// `may_be_empty`, as one shard of many may.
  void Finish(std::string_view source, bool may_be_empty = false);

 private:
  double Seconds() const;
  void Draw();
  void Erase();

  std::optional<int64> total_;
  std::string label_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64 done_ = 0;
  int64 skipped_ = 0;
  int64 frames_ = 0;
  double share_ = 0;

  LogHandler outer_handler_;  ///< Set only on a terminal.
  std::mutex screen_mutex_;
  bool drawn_ = false;
  double last_drawn_ = 0;
};

}  // namespace nnetkit
