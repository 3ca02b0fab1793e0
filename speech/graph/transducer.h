#pragma once

// OpenFst's file header, and its "const" and "vector" transducers, read in place.

#include <cmath>
#include <vector>

#include "speech/graph/mapped-file.h"

namespace nnetkit {

/// The cost of what cannot happen, such as ending in a state that is not final.
inline constexpr float kInfiniteCost = INFINITY;

struct FstHeader {
  explicit FstHeader(ByteReader &reader);

  std::string_view type;
  bool aligned = false;
  bool known_unsorted =
      false;  ///< The file says that its arcs are not in the order of their inputs.
  int64 start = 0;
  int64 num_states = 0;
  int64 num_arcs = 0;
  std::string_view output_symbols;  ///< The bytes of the embedded table, if there is one.
};

/// As in the files. A label of 0 is epsilon, and a cost is minus a log-probability.
struct FstArc {
  int32 input = 0;
  int32 output = 0;
  float cost = 0;
  int32 next = 0;
};

/// Nothing is checked before it is used, so opening a "const" file takes no time.
class Transducer {
 public:
  struct State {
    float final_cost;
    MappedArray<FstArc> arcs;
  };

  /// A state of a transducer that is built in memory.
  struct NewState {
    float final_cost = kInfiniteCost;
    std::vector<FstArc> arcs;
  };

  /// `reader` stands after `header`. Errors give the cause alone.
  Transducer(MappedFile file, const FstHeader &header, ByteReader &reader);
  /// State 0 is the start. Each state's arcs are put in the order of their inputs.
  Transducer(std::string name, std::vector<NewState> states);

  const std::string &Name() const { return file_.Name(); }
  int32 Start() const { return start_; }
  int32 NumStates() const { return num_states_; }

  /// Throws, naming the file, if the state or its arcs are out of range.
  State At(int32 state) const {
    if (static_cast<uint32>(state) >= static_cast<uint32>(num_states_)) FailState(state);
    if (!offsets_.empty()) return VectorState(state);
    const ConstState record = states_[state];
    if (int64{record.first_arc} + record.num_arcs > arcs_.size) FailState(state);
    return {record.final_cost, arcs_.Range(record.first_arc, record.num_arcs)};
  }

  /// Each arc of the file has a number of its own below ArcNumberLimit.
  int64 FirstArcNumber(const State &state) const {
    return (state.arcs.data - file_.Bytes().data()) / int64{sizeof(FstArc)};
  }
  int64 ArcNumberLimit() const { return std::ssize(file_.Bytes()) / int64{sizeof(FstArc)} + 1; }

  /// Hints that At(state) is soon wanted. PrefetchArcs reads what PrefetchState fetches.
  void PrefetchState(int32 state) const {
    if (static_cast<uint32>(state) < states_.size) __builtin_prefetch(states_.Range(state, 1).data);
  }
  void PrefetchArcs(int32 state) const {
    if (static_cast<uint32>(state) >= states_.size) return;
    const ConstState record = states_[state];
    if (int64{record.first_arc} + record.num_arcs > arcs_.size) return;
    arcs_.Range(record.first_arc, record.num_arcs).Prefetch();
  }

 private:
  struct ConstState {
    float final_cost;
    uint32 first_arc;
    uint32 num_arcs;
    uint32 epsilon_counts[2];
  };

  [[noreturn]] void FailState(int32 state) const;
  State VectorState(int32 state) const;
  void IndexVectorStates(ByteReader &reader, int64 count);

  MappedFile file_;
  int32 start_ = 0;
  int32 num_states_ = 0;
  MappedArray<ConstState> states_;
  MappedArray<FstArc> arcs_;
  std::vector<int64> offsets_;  ///< Where each state of a "vector" file starts.
};

}  // namespace nnetkit
