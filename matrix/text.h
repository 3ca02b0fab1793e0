#pragma once

// Numbers, booleans and names as people type them. Nothing here depends on the locale.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "matrix/view.h"

namespace nnetkit {

/// ASCII white space only: the bytes 0x85 and 0xA0 occur inside UTF-8 characters.
constexpr bool IsSpace(int c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// Files joined by `cat` have marks at the start of later lines too.
constexpr std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string_view Trim(std::string_view text);

/// Changes ASCII letters only.
std::string Lowercase(std::string_view text);

/// The trimmed pieces between any of `separators`, empty ones included; none for blank text.
std::vector<std::string_view> Split(std::string_view text, std::string_view separators);

/// The pieces between runs of white space.
std::vector<std::string_view> Words(std::string_view text);

/// The whole of `text` as an int32, int64, float, double or bool. Throws, quoting the text.
template <class T>
T Parse(std::string_view text);

/// `text` in double quotes, fit for a one-line message: control bytes escaped, and cut if long.
std::string Quoted(std::string_view text);

/// `; did you mean "x"?` for the candidate nearest to `word`, or nothing if none is near.
std::string DidYouMean(std::string_view word, std::span<const std::string> candidates);
/// The same for things that have names, which `name_of` gives.
std::string DidYouMean(std::string_view word, const auto &things, const auto &name_of) {
  std::vector<std::string> names;
  for (const auto &thing : things) names.emplace_back(std::invoke(name_of, thing));
  return DidYouMean(word, names);
}

}  // namespace nnetkit
