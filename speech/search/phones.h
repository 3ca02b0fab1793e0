#pragma once

// What the search needs to know of phones.

#include <vector>

#include "matrix/view.h"

namespace nnetkit {

/// A phone's place in a word, as in word_boundary.int.
enum class PhonePosition { kUnknown, kNonword, kBegin, kInternal, kEnd, kSingleton };

struct PhoneInfo {
  PhonePosition position = PhonePosition::kUnknown;
  bool silence = false;  ///< For endpoints and i-vectors. Noises usually count.

  bool BeginsWord() const {
    return position == PhonePosition::kBegin || position == PhonePosition::kSingleton;
  }
  bool EndsWord() const {
    return position == PhonePosition::kEnd || position == PhonePosition::kSingleton;
  }
  bool ContinuesWord() const {
    return position == PhonePosition::kInternal || position == PhonePosition::kEnd;
  }
};

/// By phone. The first is unused.
using Phones = std::vector<PhoneInfo>;

}  // namespace nnetkit
