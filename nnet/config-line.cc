#include "nnet/config-line.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/log.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

constexpr std::string_view kSpaces = " \t\r\n\v\f";

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool IsKeyCharacter(char c) {
  return IsLetter(c) || (c >= '0' && c <= '9') || c == '-' || c == '.';
}

/// Consumes a config line from the left.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  /// Skips spaces; true if nothing but a comment is left.
  bool AtEnd() {
    Take(rest_.find_first_not_of(kSpaces));
    return rest_.empty() || rest_.front() == '#';
  }

  bool AtKey() const {
    if (rest_.empty() || !IsLetter(rest_.front())) return false;
    const size_t length =
        std::find_if_not(rest_.begin(), rest_.end(), IsKeyCharacter) - rest_.begin();
    const size_t next = rest_.find_first_not_of(kSpaces, length);
    return next != std::string_view::npos && rest_[next] == '=';
  }

  std::string_view Word() { return Take(rest_.find_first_of(" \t\r\n\v\f#")); }

  std::string_view Key() {
    if (!AtKey()) Fail("expected key=value, got {}", Quoted(Word()));
    const std::string_view key = Trim(Take(rest_.find('=')));
    Take(1);
    return key;
  }

  std::string_view Value() {
    const char *begin = rest_.data();
    if (AtEnd()) return {};
    if (rest_.front() == '\'' || rest_.front() == '"') return QuotedValue();
    // What touches the equals sign is never the next key.
    if (rest_.data() == begin) Word();
    while (!AtEnd() && !AtKey()) Word();
    return Trim({begin, rest_.data()});
  }

 private:
  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view QuotedValue() {
    const size_t close = rest_.find(rest_.front(), 1);
    if (close == std::string_view::npos) Fail("no closing quote in {}", Quoted(rest_));
    return Take(close + 1).substr(1, close - 1);
  }

  std::string_view rest_;
};

std::vector<int32> ParseList(std::string_view text) {
  std::vector<int32> list;
  for (const std::string_view piece : Split(text, ",:")) list.push_back(Parse<int32>(piece));
  if (list.empty()) Fail("the list is empty");
  return list;
}

IntPairs ParsePairs(std::string_view text) {
  IntPairs pairs;
  for (const std::string_view piece : Split(text, ";")) {
    const std::vector<int32> pair = ParseList(piece);
    if (pair.size() != 2) Fail("expected two numbers, got {}", Quoted(piece));
    pairs.emplace_back(pair[0], pair[1]);
  }
  if (pairs.empty()) Fail("the list is empty");
  return pairs;
}

template <class T>
T ParseOption(std::string_view text) {
  if constexpr (std::is_same_v<T, std::string>) {
    return std::string(text);
  } else if constexpr (std::is_same_v<T, std::vector<int32>>) {
    return ParseList(text);
  } else if constexpr (std::is_same_v<T, IntPairs>) {
    return ParsePairs(text);
  } else {
    return Parse<T>(text);
  }
}

}  // namespace

bool IsValidName(std::string_view name) {
  return !name.empty() && IsLetter(name[0]) && std::ranges::all_of(name, IsKeyCharacter);
}

ConfigLine::ConfigLine(std::string_view text) {
  Scanner scanner(text);
  if (!scanner.AtEnd() && !scanner.AtKey()) first_word_ = scanner.Word();
  while (!scanner.AtEnd()) {
    const std::string_view key = scanner.Key();
    const std::string_view value = scanner.Value();
    const auto [entry, is_new] = entries_.emplace(key, Entry{std::string(value)});
    if (!is_new && entry->second.value != value) {
      Warn("option {} is given twice; {} holds, and not {}", Quoted(key),
           Quoted(entry->second.value), Quoted(value));
    }
  }
}

template <class T>
std::optional<T> ConfigLine::Get(std::string_view key) {
  known_keys_.emplace_back(key);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  Entry &entry = found->second;
  entry.used = true;
  return InContext(key, [&] { return ParseOption<T>(entry.value); });
}

template <class T>
T ConfigLine::Require(std::string_view key) {
  std::optional<T> value = Get<T>(key);
  if (!value) FailMissing(key);
  return *std::move(value);
}

void ConfigLine::FailMissing(std::string_view key) const {
  const std::string wanted[] = {std::string(key)};
  for (const auto &[other, entry] : entries_) {
    if (entry.used || DidYouMean(other, wanted).empty()) continue;
    Fail("option {} is missing; the line has {}", key, Quoted(other));
  }
  Fail("option {} is missing", key);
}

void ConfigLine::CheckAllUsed() const {
  for (const auto &[key, entry] : entries_) {
    if (!entry.used) Fail("unknown option {}{}", Quoted(key), DidYouMean(key, known_keys_));
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define NNETKIT_OPTION_TYPE(T)                                    \
  template std::optional<T> ConfigLine::Get<T>(std::string_view); \
  template T ConfigLine::Require<T>(std::string_view)
// NOLINTEND(bugprone-macro-parentheses)

NNETKIT_OPTION_TYPE(std::string);
NNETKIT_OPTION_TYPE(bool);
NNETKIT_OPTION_TYPE(int32);
NNETKIT_OPTION_TYPE(float);
NNETKIT_OPTION_TYPE(double);
NNETKIT_OPTION_TYPE(std::vector<int32>);
NNETKIT_OPTION_TYPE(IntPairs);

}  // namespace nnetkit
