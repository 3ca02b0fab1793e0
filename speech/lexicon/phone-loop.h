#pragma once

// Acoustic lookahead: how well the next few frames can go after each transition, if any phone may
// follow any other. A phone's pdfs depend on the phone before it, so a wrong phone scores badly for
// some frames after its own. Counting those in advance lets the same beam keep a third as many
// tokens.

#include <optional>

#include "matrix/matrix.h"
#include "nnet/fst/transition-model.h"
#include "speech/graph/transducer.h"
#include "speech/search/phones.h"

namespace nnetkit {

/// Never changes, so threads may share it.
///
///   sound   a phone in any place of a word
///   state   a sound, with the pdf of its self-loop
///   column  a pdf, with the state that reading it leads to
class PhoneLoop {
 public:
  /// How many frames must be known after the last one that is searched.
  static constexpr int32 kFramesAhead = 2;

  /// Takes the phones' contexts from the states near the graph's start. Nothing unless each phone
  /// has one HMM state, as in a chain model.
  static std::optional<PhoneLoop> Of(const Transducer &graph, const Transitions &transitions,
                                     const Phones &phones);

  /// The transitions, with a column in the place of each pdf.
  const Transitions &ByColumn() const { return by_column_; }

  /// What Search::Advance takes, by column.
  struct Frames {
    Matrix scores;
    Matrix future_scores;
  };
  /// For the first `count` rows of `scores`, which are by pdf; the others are only looked ahead to.
  Frames LookAhead(ConstMatrixView scores, int32 count) const;

 private:
  struct State {
    int32 sound;
    int32 loop_pdf;
    auto operator<=>(const State &) const = default;
  };
  struct Column {
    int32 pdf;
    int32 state;
    auto operator<=>(const Column &) const = default;
  };

  /// From the best future scores by state after a frame, to those before it.
  void StepBack(const float *scores, Vector &future) const;

  Transitions by_column_;
  std::vector<State> states_;
  std::vector<Column> columns_;
  std::vector<std::vector<Column>> followers_;  ///< By sound: the ways into a next phone.
};

}  // namespace nnetkit
