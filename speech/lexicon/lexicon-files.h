#pragma once

// The text files that name phones and spell words with them.

#include <map>
#include <span>
#include <string>

#include "speech/graph/word-table.h"
#include "speech/lexicon/pronunciation.h"

namespace nnetkit {

/// By phone, from phones.txt. Empty if the names do not agree with the phones' number and places,
/// as in some published folders.
std::vector<std::string> ReadPhoneNames(const std::string &path, const Phones &phones);

/// The name without its mark of place, such as "_B".
std::string_view SoundName(std::string_view phone_name);

/// A word's phones, from the names of its sounds, or from numbers where there are no names.
Pronunciation ParsePhones(std::span<const std::string_view> sounds, const Phones &phones,
                          const std::vector<std::string> &names);

/// By word, from lines of a word's id, that id again, and its phones.
std::map<int32, std::vector<Pronunciation>> ReadAlignLexicon(const std::string &path,
                                                             const Phones &phones);

/// By word, from lines of a word and its sounds. Words that `words` lacks are left out.
std::map<int32, std::vector<Pronunciation>> ReadSpelledLexicon(
    const std::string &path, const WordTable &words, const Phones &phones,
    const std::vector<std::string> &names);

}  // namespace nnetkit
