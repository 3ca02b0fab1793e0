#pragma once

// The HMMs of a .mdl. Alignments and graphs hold transition-ids, and a network's outputs are pdfs;
// this maps the one to the other.

#include <string_view>
#include <utility>
#include <vector>

#include "matrix/matrix.h"

namespace nnetkit {

class TokenReader;
class TokenWriter;

class TransitionModel {
 public:
  /// Reads what follows the opening token, the closing one included.
  explicit TransitionModel(TokenReader &reader);
  /// The same, from the bytes that AcousticParts carries.
  static TransitionModel FromBytes(std::string_view bytes, bool binary);

  /// Writes what follows the opening token, in the writer's mode.
  void Write(TokenWriter &writer) const;

  int32 NumPdfs() const { return num_pdfs_; }
  /// They count from 1.
  int32 NumTransitionIds() const { return static_cast<int32>(pdfs_.size()); }
  /// Throws if there is no such transition-id.
  int32 Pdf(int32 transition_id) const;

 private:
  static constexpr int32 kNoPdfClass = -1;

  struct HmmState {
    int32 forward_class = kNoPdfClass;
    int32 self_loop_class = kNoPdfClass;
    std::vector<std::pair<int32, BaseFloat>> transitions;  ///< The next state, and its probability.
  };

  /// The topology that some phones share.
  struct Hmm {
    std::vector<int32> phones;
    std::vector<HmmState> states;
  };

  /// A state of a phone's HMM, with one choice of pdfs. Each of its transitions has an id.
  struct Tuple {
    int32 phone = 0;
    int32 state = 0;
    int32 forward_pdf = 0;
    int32 self_loop_pdf = 0;
  };

  void ReadTextTopology(TokenReader &reader);
  void ReadBinaryTopology(TokenReader &reader);
  void ReadTuples(TokenReader &reader);
  void NumberTransitions();
  void WriteTextTopology(TokenWriter &writer) const;
  void WriteBinaryTopology(TokenWriter &writer) const;
  /// Whether some state's self-loop has a pdf of its own, as in chain models.
  bool HasSelfLoopPdfs() const;

  std::vector<Hmm> hmms_;
  std::vector<Tuple> tuples_;
  Vector log_probs_;         ///< By transition-id; the first is unused.
  std::vector<int32> pdfs_;  ///< By transition-id - 1.
  int32 num_pdfs_ = 0;
};

}  // namespace nnetkit
