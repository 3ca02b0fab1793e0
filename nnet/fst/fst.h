#pragma once

// Weighted acceptors, and the few of OpenFst's file types that Kaldi writes.

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "matrix/view.h"

namespace nnetkit {

class Input;

/// A transducer's output labels are not kept. A cost is minus a log-probability.
class Fst {
 public:
  static constexpr int32 kEpsilon = 0;
  static constexpr BaseFloat kNotFinal = INFINITY;

  struct Arc {
    int32 from = 0;
    int32 to = 0;
    int32 label = kEpsilon;
    BaseFloat cost = 0;
  };

  /// Has no states, and so accepts nothing.
  Fst() = default;
  /// There is a final cost for each state. Throws if a state is out of range, a label is negative
  /// or a cost is no number. Arcs of infinite cost are dropped.
  Fst(int32 start, std::vector<BaseFloat> final_costs, std::vector<Arc> arcs);

  int32 NumStates() const { return static_cast<int32>(final_costs_.size()); }
  int32 Start() const { return start_; }
  const std::vector<BaseFloat> &FinalCosts() const { return final_costs_; }
  /// Ordered by the state that they leave, then by label, then by the state that they enter.
  const std::vector<Arc> &Arcs() const { return arcs_; }
  std::span<const Arc> ArcsFrom(int32 state) const {
    return {arcs_.data() + first_arcs_[state], arcs_.data() + first_arcs_[state + 1]};
  }

 private:
  int32 start_ = 0;
  std::vector<BaseFloat> final_costs_;
  std::vector<Arc> arcs_;
  std::vector<int32> first_arcs_;
};

/// Throws unless each label is a pdf plus 1, as in den.fst and in examples.
void CheckPdfLabels(const Fst &fst, int32 num_pdfs);

/// Reads the binary types "vector" and "compact_acceptor", or fstprint's text, which ends at an
/// empty line. With this, SequentialReader and IndexedTable take Fst.
void ReadValue(Input &input, Fst &fst);
/// A whole file, such as den.fst, whose arcs have one label. As text, it may have blank lines.
Fst ReadAcceptor(const std::string &rxfilename);

}  // namespace nnetkit
