// What all language models share.

#include "speech/graph/language-model.h"

namespace nnetkit {

int32 LanguageModel::Unigram() const {
  constexpr size_t kHighestOrder = 32;
  std::vector<Arc> backoffs;
  int32 state = Start();
  for (size_t order = 0; order < kHighestOrder; ++order) {
    backoffs.clear();
    AddBackoffs(state, backoffs);
    if (backoffs.empty()) break;
    state = backoffs[0].next;
  }
  return state;
}

}  // namespace nnetkit
