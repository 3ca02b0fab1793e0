// Looks contexts up in a tree, or among those that a graph has shown.

#include "speech/lexicon/phone-contexts.h"

#include <array>

#include "matrix/error.h"

namespace nnetkit {

PhoneContexts::PhoneContexts(const Transitions &transitions, Phones phones, Tree tree)
    : phones_(std::move(phones)), tree_(std::move(tree)) {
  IndexTransitions(transitions);
}

PhoneContexts::PhoneContexts(const Transitions &transitions, Phones phones, SeenContexts seen)
    : phones_(std::move(phones)), seen_(std::move(seen)) {
  IndexTransitions(transitions);
  std::vector<int32> uses(transitions.size());
  for (const auto &[context, forward] : seen_) {
    int32 &usual = usual_[context.second];
    if (++uses[forward] > uses[usual]) usual = forward;
  }
}

void PhoneContexts::IndexTransitions(const Transitions &transitions) {
  self_loops_.resize(transitions.size());
  pdfs_.resize(transitions.size());
  usual_.resize(phones_.size());
  for (int32 id = 1; id < std::ssize(transitions); id += 2) {
    const int32 other = std::min<int32>(id + 1, std::ssize(transitions) - 1);
    const Transition &first = transitions[id], &second = transitions[other];
    if (first.hmm_state != 0 || first.tuple != second.tuple ||
        first.self_loop == second.self_loop) {
      Fail("this needs a chain model, whose phones have one HMM state; the phone {} has not",
           first.phone);
    }
    const int32 forward = first.self_loop ? other : id, loop = first.self_loop ? id : other;
    self_loops_[forward] = loop;
    pdfs_[forward] = {transitions[forward].pdf, transitions[loop].pdf};
    forwards_[{first.phone, pdfs_[forward].first, pdfs_[forward].second}] = forward;
    usual_[first.phone] = forward;
  }
}

int32 PhoneContexts::WithPdfsOf(int32 alike, int32 phone) const {
  const auto found = forwards_.find({phone, pdfs_[alike].first, pdfs_[alike].second});
  return found == forwards_.end() ? 0 : found->second;
}

int32 PhoneContexts::Forward(int32 left, int32 phone, int32 right) const {
  if (usual_[phone] == 0) Fail("the acoustic model has no phone {}", phone);
  if (tree_) {
    // The self-loop has the pdf-class 1 where it has a pdf of its own.
    const int32 pdf = tree_->Pdf(left, phone, right, 0);
    for (const int32 loop_pdf : {tree_->Pdf(left, phone, right, 1), pdf}) {
      const auto found = forwards_.find({phone, pdf, loop_pdf});
      if (found != forwards_.end()) return found->second;
    }
    Fail("the tree is another model's: no transition has its pdfs for the phone {} after {}", phone,
         left);
  }

  using enum PhonePosition;
  const auto forms = [&](int32 of) {
    std::array<int32, 6> all = {of};
    for (size_t i = 1;
         const PhonePosition position : {kInternal, kEnd, kBegin, kSingleton, kNonword}) {
      all[i++] = WithPosition(of, position, phones_);
    }
    return all;
  };
  for (const int32 alike : forms(phone)) {
    for (const int32 neighbour : forms(left)) {
      const auto found = seen_.find({neighbour, alike});
      if (found == seen_.end()) continue;
      if (const int32 forward = WithPdfsOf(found->second, phone)) return forward;
    }
  }
  return usual_[phone];
}

}  // namespace nnetkit
