#include "matrix/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>

#include "matrix/error.h"

namespace nnetkit {
namespace {

template <class T>
std::errc FromChars(std::string_view text, T &value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto [stop, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  return stop == text.data() + text.size() ? status : std::errc::invalid_argument;
}

[[noreturn]] void FailNumber(std::string_view text, std::string_view wanted) {
  const bool has_comma = text.find(',') != std::string_view::npos;
  Fail("expected {}, got {}{}", wanted, Quoted(text),
       has_comma ? "; write numbers with a decimal point and no comma" : "");
}

/// A long double reads what the wanted type cannot: a float of 1e-60 is 0, and 1e3 is an integer.
long double ParseWide(std::string_view text, std::string_view wanted) {
  long double value = 0;
  // For this type libstdc++ 12 may read on to the next zero byte, which a copy has at its end.
  const std::errc status = FromChars(std::string(text), value);
  if (status == std::errc::result_out_of_range) Fail("{} is out of range", Quoted(text));
  if (status != std::errc()) FailNumber(text, wanted);
  return value;
}

template <class T>
T ParseNumber(std::string_view text) {
  T value{};
  if (FromChars(text, value) == std::errc()) return value;

  constexpr bool kWhole = std::is_integral_v<T>;
  const std::string_view wanted = kWhole ? "a whole number" : "a number";
  const long double wide = ParseWide(text, wanted);
  if (kWhole && wide != std::floor(wide)) FailNumber(text, wanted);
  if (wide < std::numeric_limits<T>::lowest() || wide > std::numeric_limits<T>::max()) {
    Fail("{} is out of range", Quoted(text));
  }
  return static_cast<T>(wide);
}

bool ParseBool(std::string_view text) {
  const std::string word = Lowercase(text);
  if (word == "true" || word == "t" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "f" || word == "no" || word == "off" || word == "0") return false;
  Fail("expected true or false, got {}", Quoted(text));
}

/// The length of the UTF-8 character that starts `text`, or 0 if it is a control or not valid.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8>(text[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || length > text.size()) return 0;
  const auto continues = [](char c) { return (c & 0xc0) == 0x80; };
  return std::all_of(text.begin() + 1, text.begin() + length, continues) ? length : 0;
}

/// Insertions, deletions, substitutions and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
  return text;
}

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char &c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  if (Trim(text).empty()) return pieces;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    pieces.push_back(Trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return pieces;
}

std::vector<std::string_view> Words(std::string_view text) {
  std::vector<std::string_view> words = Split(text, " \t\n\v\f\r");
  std::erase(words, std::string_view());
  return words;
}

template <class T>
T Parse(std::string_view text) {
  if constexpr (std::is_same_v<T, bool>) {
    return ParseBool(Trim(text));
  } else {
    return ParseNumber<T>(Trim(text));
  }
}

template bool Parse(std::string_view);
template int32 Parse(std::string_view);
template int64 Parse(std::string_view);
template float Parse(std::string_view);
template double Parse(std::string_view);

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 120;
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() < kLongest) {
    const size_t length = PrintableLength(text);
    if (length == 0) quoted += fmt::format("\\x{:02x}", static_cast<uint8>(text[0]));
    quoted += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return quoted + (text.empty() ? "\"" : "...\"");
}

std::string DidYouMean(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t kLongestWord = 100;
  if (word.size() > kLongestWord) return "";
  const std::string lower = Lowercase(word);
  const std::string *nearest = nullptr;
  size_t least = std::max<size_t>(word.size() / 3, 1) + 1;
  for (const std::string &candidate : candidates) {
    if (candidate.size() >= word.size() + least) continue;
    const size_t distance = EditDistance(lower, Lowercase(candidate));
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest == nullptr ? "" : fmt::format("; did you mean {}?", Quoted(*nearest));
}

}  // namespace nnetkit
