#pragma once

// Kaldi's chain examples, as nnet3-chain-get-egs and nnet3-chain-merge-egs write them.

#include <string>
#include <vector>

#include "matrix/matrix.h"
#include "nnet/compute/frame-set.h"
#include "nnet/fst/fst.h"

namespace nnetkit {

/// One sequence, or a minibatch of them that was merged.
struct ChainExample {
  /// The rows of one sequence, which are consecutive times.
  struct Stretch {
    int32 first_row = 0;
    int32 first_time = 0;
    int32 length = 0;
  };

  struct Features {
    std::string node;
    Matrix values;
    std::vector<Stretch> sequences;
  };

  struct Supervision {
    std::string node;
    BaseFloat weight = 1;
    int32 num_pdfs = 0;
    FrameRun frames;  ///< The same in each sequence.
    /// One for each sequence; or, from lattices, one that runs through all the sequences in turn.
    std::vector<Fst> graphs;
    /// Of each frame's derivative, by sequence and then time. Empty for ones.
    Vector frame_weights;
  };

  int32 num_sequences = 0;
  std::vector<Features> inputs;
  std::vector<Supervision> outputs;  ///< At least one.
};

/// With this, SequentialReader takes ChainExample.
void ReadValue(Input &input, ChainExample &example);

}  // namespace nnetkit
