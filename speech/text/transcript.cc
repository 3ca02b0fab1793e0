// Tries a typed word without its capitals and punctuation, and then in parts.

#include "speech/text/transcript.h"

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwctype>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// Makes the calling thread's C library read UTF-8 and know Unicode's letters, while it lives.
class UnicodeScope {
 public:
  UnicodeScope() {
    static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    outer_ = uselocale(kUtf8);
  }
  UnicodeScope(const UnicodeScope &) = delete;
  ~UnicodeScope() { uselocale(outer_); }

 private:
  locale_t outer_;
};

std::wstring Widen(std::string_view text) {
  std::wstring wide(text.size(), 0);
  const size_t size = std::mbstowcs(wide.data(), std::string(text).c_str(), wide.size());
  if (size > wide.size()) Fail("{} is not UTF-8", Quoted(text));
  wide.resize(size);
  // Word processors curl apostrophes.
  std::ranges::replace(wide, L'\u2019', L'\'');
  return wide;
}

std::string Narrow(std::wstring_view wide) {
  std::string text(4 * wide.size(), 0);
  text.resize(std::wcstombs(text.data(), std::wstring(wide).c_str(), text.size()));
  return text;
}

bool IsPunctuation(wchar_t c) { return std::iswpunct(c) != 0; }

/// The spelling of `word` that the model has: as it is, or in small, capital or title letters.
std::optional<std::string> InSomeCase(const Language &language, std::wstring_view word) {
  std::wstring lower(word), upper(word);
  std::ranges::transform(word, lower.begin(), [](wchar_t c) { return std::towlower(c); });
  std::ranges::transform(word, upper.begin(), [](wchar_t c) { return std::towupper(c); });
  for (const std::wstring &form :
       {std::wstring(word), lower, upper, upper.substr(0, 1) + lower.substr(1)}) {
    if (std::string spelling = Narrow(form); !language.Entries(spelling).empty()) return spelling;
  }
  return std::nullopt;
}

/// The model's likeliest words that spell `word`, whose punctuation may be left out; or none.
std::vector<std::string> SplitIntoWords(const Language &language, const std::wstring &word) {
  constexpr size_t kLongestPart = 30;
  struct Split {
    float cost = kInfiniteCost;
    size_t last_start = 0;
    std::string last;
  };
  std::vector<Split> best(word.size() + 1);  // Of each prefix.
  best[0].cost = 0;
  for (size_t end = 1; end <= word.size(); ++end) {
    if (IsPunctuation(word[end - 1])) best[end] = {best[end - 1].cost, end - 1};
    for (size_t start = end - std::min(end, kLongestPart); start < end; ++start) {
      if (best[start].cost == kInfiniteCost) continue;
      const std::optional<std::string> part =
          InSomeCase(language, std::wstring_view(word).substr(start, end - start));
      if (!part) continue;
      const float cost = best[start].cost + language.UnigramCost(language.Entries(*part)[0]);
      if (cost < best[end].cost) best[end] = {cost, start, *part};
    }
  }
  std::vector<std::string> parts;
  for (size_t end = word.size(); end > 0 && best[end].cost != kInfiniteCost;
       end = best[end].last_start) {
    if (!best[end].last.empty()) parts.push_back(best[end].last);
  }
  std::ranges::reverse(parts);
  return parts;
}

}  // namespace

std::vector<std::string> TypedWords(std::string text) {
  for (const std::string_view space : {"\u00a0", "\u202f", "\u3000"}) {
    for (size_t at = 0; (at = text.find(space, at)) != std::string::npos;)
      text.replace(at, space.size(), space.size(), ' ');
  }
  const std::vector<std::string_view> words = Words(text);
  return {words.begin(), words.end()};
}

std::optional<std::string> ModelSpelling(const Language &language, std::string_view typed) {
  if (!language.Entries(typed).empty()) return std::string(typed);
  const UnicodeScope scope;
  const std::wstring word = Widen(typed);
  const size_t first = std::ranges::find_if_not(word, IsPunctuation) - word.begin();
  if (first == word.size()) return "";
  const size_t end = word.rend() - std::find_if_not(word.rbegin(), word.rend(), IsPunctuation);
  // A mark next to the letters may belong to the word, as in "[unk]", "'em" and "a.m.".
  for (const size_t after : {0, 1}) {
    for (const size_t before : {0, 1}) {
      if (before > first) continue;
      const std::wstring_view core =
          std::wstring_view(word).substr(first - before, end - first + before + after);
      if (std::optional<std::string> spelling = InSomeCase(language, core)) return spelling;
    }
  }
  return std::nullopt;
}

Transcript::Transcript(const Language &language, std::string_view text) {
  for (const std::string &typed : TypedWords(std::string(text))) {
    std::vector<std::string> parts;
    if (const std::optional<std::string> spelling = ModelSpelling(language, typed); !spelling) {
      const UnicodeScope scope;
      parts = SplitIntoWords(language, Widen(typed));
      if (parts.empty()) {
        throw UnknownWord(
            fmt::format("the model lacks the word {}; --extra-words can add it", Quoted(typed)));
      }
    } else if (!spelling->empty()) {
      parts = {*spelling};
    } else {
      if (!words.empty()) words.back().typed.append(" ").append(typed);
      continue;
    }
    TranscriptWord &word = words.emplace_back(typed);
    for (const std::string &part : parts) {
      word.spelling += part;
      word.parts.push_back(language.Entries(part));
    }
  }
}

WordAcceptor Transcript::Acceptor() const {
  WordAcceptor states(1);
  for (const TranscriptWord &word : words) {
    for (const std::vector<Language::Entry> &part : word.parts) {
      const auto next = static_cast<int32>(states.size());
      for (const auto [label, id] : part) states.back().arcs.push_back({label, id, 0, next});
      states.emplace_back();
    }
  }
  states.back().final_cost = 0;
  return states;
}

std::map<std::string, std::string> ReadTranscripts(const std::string &rxfilename,
                                                   const std::string &only_key) {
  std::map<std::string, std::string> transcripts;
  if (!only_key.empty()) transcripts[only_key];
  ForEachLine(Input(rxfilename), [&](std::string_view line) {
    if (!only_key.empty()) {
      transcripts[only_key].append(line).append(" ");
      return;
    }
    const std::string key(line.begin(), std::ranges::find_if(line, IsSpace));
    if (!transcripts.try_emplace(key, line.substr(key.size())).second)
      Fail("the key {} occurs twice", Quoted(key));
  });
  if (!only_key.empty() && Words(transcripts[only_key]).empty())
    Fail("{} is empty: it has no words", rxfilename);
  return transcripts;
}

}  // namespace nnetkit
