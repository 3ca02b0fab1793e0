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

/// What a transition-id stands for.
struct Transition {
  int32 pdf = 0;
  int32 phone = 0;
  int32 hmm_state = 0;  ///< The state of the phone's HMM that the transition leaves.
  int32 tuple = 0;      ///< Shared by the transitions that leave one state with one choice of pdfs.
  bool self_loop = false;

  bool StartsPhone() const { return hmm_state == 0 && !self_loop; }
};

/// By transition-id. The first is unused, since 0 is epsilon.
using Transitions = std::vector<Transition>;

class TransitionModel {
 public:
  /// Reads what follows the opening token, the closing one included.
  explicit TransitionModel(TokenReader &reader);
  /// The same, from the bytes that AcousticParts carries.
  static TransitionModel FromBytes(std::string_view bytes, bool binary);

  /// Writes what follows the opening token, in the writer's mode.
  void Write(TokenWriter &writer) const;

  int32 NumPdfs() const { return num_pdfs_; }
  /// Transition-ids start at 1.
  int32 NumTransitionIds() const { return static_cast<int32>(transitions_.size()) - 1; }
  const Transitions &AllTransitions() const { return transitions_; }
  /// Throws if there is no such transition-id.
  int32 Pdf(int32 transition_id) const;
  /// Whether some state's self-loop has a pdf of its own, as in chain models.
  bool HasSelfLoopPdfs() const;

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

  std::vector<Hmm> hmms_;
  std::vector<Tuple> tuples_;
  Vector log_probs_;  ///< By transition-id; the first is unused.
  Transitions transitions_ = Transitions(1);
  int32 num_pdfs_ = 0;
};

}  // namespace nnetkit
