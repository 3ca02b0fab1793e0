#pragma once

// Words as phones, which Kaldi marks by their place in the word.

#include "speech/search/phones.h"

namespace nnetkit {

using Pronunciation = std::vector<int32>;

/// The same sound in another place. Kaldi numbers a sound's forms in a row: nonword (for silences),
/// begin, end, internal, singleton. Gives `phone` itself if the model has no such form.
int32 WithPosition(int32 phone, PhonePosition position, const Phones &phones);

/// With each phone marked by its place in this one word.
Pronunciation AsOneWord(Pronunciation pronunciation, const Phones &phones);

/// The silence that may come between words.
int32 OptionalSilence(const Phones &phones);

}  // namespace nnetkit
