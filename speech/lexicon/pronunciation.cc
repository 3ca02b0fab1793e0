// Finds the forms of a sound from the numbers of the phones.

#include "speech/lexicon/pronunciation.h"

#include <algorithm>
#include <array>

namespace nnetkit {

int32 WithPosition(int32 phone, PhonePosition position, const Phones &phones) {
  using enum PhonePosition;
  constexpr std::array kOrder = {kNonword, kBegin, kEnd, kInternal, kSingleton};
  const auto from = std::ranges::find(kOrder, phones[phone].position);
  const int64 other = phone + (std::ranges::find(kOrder, position) - from);
  const bool exists = from != kOrder.end() && other > 0 && other < std::ssize(phones);
  return exists && phones[other].position == position ? static_cast<int32>(other) : phone;
}

Pronunciation AsOneWord(Pronunciation pronunciation, const Phones &phones) {
  using enum PhonePosition;
  for (size_t i = 0; i < pronunciation.size(); ++i) {
    const bool first = i == 0, last = i + 1 == pronunciation.size();
    const PhonePosition position = first ? (last ? kSingleton : kBegin) : (last ? kEnd : kInternal);
    pronunciation[i] = WithPosition(pronunciation[i], position, phones);
  }
  return pronunciation;
}

int32 OptionalSilence(const Phones &phones) {
  const auto silence = std::ranges::find_if(phones, [](const PhoneInfo &phone) {
    return phone.position == PhonePosition::kNonword ||
           (phone.position == PhonePosition::kUnknown && phone.silence);
  });
  return silence == phones.end() ? 1 : static_cast<int32>(silence - phones.begin());
}

}  // namespace nnetkit
