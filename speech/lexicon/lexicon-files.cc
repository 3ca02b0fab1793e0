// Parses phones.txt, align_lexicon.int and lexicon.txt.

#include "speech/lexicon/lexicon-files.h"

#include <algorithm>
#include <array>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// By PhonePosition.
constexpr auto kPlaceMarks = std::to_array<std::string_view>({"", "", "_B", "_I", "_E", "_S"});

int32 ParsePhoneNumber(std::string_view text, const Phones &phones) {
  const auto phone = Parse<int32>(text);
  if (phone < 1 || phone >= std::ssize(phones)) Fail("the model has no phone {}", phone);
  return phone;
}

}  // namespace

std::vector<std::string> ReadPhoneNames(const std::string &path, const Phones &phones) {
  const WordTable table{MappedFile(path)};
  const auto count = static_cast<int32>(phones.size());
  if (table.Size() < count || (table.Size() > count && !table.Spelling(count).starts_with('#')))
    return {};
  std::vector<std::string> names(1);
  for (int32 phone = 1; phone < count; ++phone) {
    const std::string &name = names.emplace_back(table.Spelling(phone));
    if (name.starts_with('#') ||
        !name.ends_with(kPlaceMarks[static_cast<size_t>(phones[phone].position)]))
      return {};
  }
  return names;
}

std::string_view SoundName(std::string_view name) {
  for (const std::string_view mark : kPlaceMarks) {
    if (!mark.empty() && name.ends_with(mark)) return name.substr(0, name.size() - mark.size());
  }
  return name;
}

Pronunciation ParsePhones(std::span<const std::string_view> sounds, const Phones &phones,
                          const std::vector<std::string> &names) {
  Pronunciation pronunciation;
  for (const std::string_view sound : sounds) {
    if (names.empty()) {
      if (sound.find_first_not_of("0123456789") != std::string_view::npos) {
        Fail(
            "the phone {} cannot be found, since phones.txt is missing or does not match the "
            "model; "
            "give its number, or words that sound alike",
            Quoted(sound));
      }
      pronunciation.push_back(ParsePhoneNumber(sound, phones));
      continue;
    }
    const auto name = std::ranges::find(names, SoundName(sound), SoundName);
    if (name == names.end() || name == names.begin()) {
      std::vector<std::string> known(names.size());
      std::ranges::transform(names, known.begin(), SoundName);
      Fail("the model has no phone {}{}", Quoted(sound), DidYouMean(sound, known));
    }
    pronunciation.push_back(static_cast<int32>(name - names.begin()));
  }
  return AsOneWord(std::move(pronunciation), phones);
}

std::map<int32, std::vector<Pronunciation>> ReadAlignLexicon(const std::string &path,
                                                             const Phones &phones) {
  std::map<int32, std::vector<Pronunciation>> lexicon;
  ForEachLine(Input(path), [&](std::string_view line) {
    const std::vector<std::string_view> fields = Words(line);
    if (fields.size() < 3) Fail("expected a word's id twice, and its phones, got {}", Quoted(line));
    Pronunciation &pronunciation = lexicon[Parse<int32>(fields[0])].emplace_back();
    for (size_t i = 2; i < fields.size(); ++i)
      pronunciation.push_back(ParsePhoneNumber(fields[i], phones));
  });
  return lexicon;
}

std::map<int32, std::vector<Pronunciation>> ReadSpelledLexicon(
    const std::string &path, const WordTable &words, const Phones &phones,
    const std::vector<std::string> &names) {
  std::map<int32, std::vector<Pronunciation>> lexicon;
  ForEachLine(Input(path), [&](std::string_view line) {
    const std::vector<std::string_view> fields = Words(line);
    if (fields.size() < 2) Fail("expected a word and its phones, got {}", Quoted(line));
    const int32 word = words.Find(fields[0]);
    if (word > 0) lexicon[word].push_back(ParsePhones(std::span(fields).subspan(1), phones, names));
  });
  return lexicon;
}

}  // namespace nnetkit
