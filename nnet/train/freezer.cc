#include "nnet/train/freezer.h"

#include <fnmatch.h>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {

Freezer::Freezer(Nnet &nnet, std::string_view globs, bool all_stats)
    : frozen_(nnet.NumComponents()) {
  for (const std::string_view glob : Split(globs, ",")) {
    std::vector<std::string> others;
    for (int32 c = 0; c < nnet.NumComponents(); ++c) {
      if (fnmatch(std::string(glob).c_str(), nnet.ComponentName(c).c_str(), 0) == 0) {
        frozen_[c] = true;
      } else {
        others.push_back(nnet.ComponentName(c));
      }
    }
    if (others.size() == frozen_.size())
      Fail("--freeze: {} matches no component{}", Quoted(glob), DidYouMean(glob, others));
  }
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    for (Component *leaf : Leaves(nnet.GetComponent(c))) {
      bool *test_mode = leaf->TestMode();
      const bool has_stats = (leaf->Properties() & kStoresStats) != 0 && !leaf->LacksStats();
      if (has_stats && (all_stats || frozen_[c]) && test_mode != nullptr &&
          !std::exchange(*test_mode, true)) {
        test_modes_.push_back(test_mode);
      }
    }
  }
}

Freezer::~Freezer() {
  for (bool *test_mode : test_modes_) *test_mode = false;
}

std::vector<int32> Freezer::Without(std::vector<int32> components) const {
  std::erase_if(components, [&](int32 c) { return frozen_[c]; });
  return components;
}

}  // namespace nnetkit
