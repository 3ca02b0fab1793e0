#pragma once

// Pairs a table of graphs with their features. Kaldi's search is then given only graphs that have
// scores, and only scores that have graphs, in one order, so it has nothing to keep or to miss.

#include <deque>
#include <mutex>
#include <optional>
#include <string>

#include "bin/compute-table.h"

namespace nnetkit {

class Input;

/// An FST as its archive holds it, with the output labels that Fst drops.
struct GraphBytes {
  std::string bytes;
};
void ReadValue(Input &input, GraphBytes &graph);

extern template class SequentialReader<GraphBytes>;

/// The two halves of the pairs may be taken by two threads, each at its own pace.
class GraphTable {
 public:
  GraphTable(const std::string &graphs, const std::string &features, int32 num_transition_ids,
             TableTool &tool);

  /// The bytes of an archive's entry.
  std::optional<std::string> NextGraph() { return Take(graphs_ahead_); }
  std::optional<KeyedUtterance> NextUtterance() { return Take(utterances_ahead_); }
  std::optional<int64> Size() const { return graphs_.Size(); }

 private:
  template <class T>
  std::optional<T> Take(std::deque<T> &queue) {
    const std::lock_guard lock(mutex_);
    while (queue.empty() && !ended_) ReadPair();
    if (queue.empty()) return std::nullopt;
    T first = std::move(queue.front());
    queue.pop_front();
    return first;
  }
  void ReadPair();

  std::string name_;
  SequentialReader<GraphBytes> graphs_;
  RandomAccessReader<Matrix> features_;
  int32 num_transition_ids_;
  TableTool &tool_;
  std::mutex mutex_;
  bool ended_ = false;
  std::deque<std::string> graphs_ahead_;
  std::deque<KeyedUtterance> utterances_ahead_;
};

}  // namespace nnetkit
