#pragma once

// From a lattice to words with times and confidences.
//
// A graph may output a word's label before, inside or after the word, so the times come from the
// phones: the n-th label belongs to the n-th phone that begins a word. Without word_boundary.int, a
// word is taken to run from its label to the next label or silence.

#include "speech/search/lattice.h"
#include "speech/search/phones.h"

namespace nnetkit {

/// A word or a phone, over the frames [begin, end).
struct TimedLabel {
  int32 label = 0;
  int32 begin = 0;
  int32 end = 0;
  float confidence = 1;
};

/// The words of the best path. A word's confidence is the posterior of all the paths that have it
/// at an overlapping time.
std::vector<TimedLabel> BestWords(const Lattice &lattice, const Phones &phones);

/// The phones of the best path.
std::vector<TimedLabel> BestPhones(const Lattice &lattice);

}  // namespace nnetkit
