#pragma once

// Throwing errors, and adding to their messages where they happened.

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

#include "matrix/exception.h"

namespace nnetkit {

/// Throws Error. The message is one line: where, what, and which value.
template <class... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Within a handler: throws the exception again, with `prefix` before its message. A lack of memory
/// becomes, or stays, an OutOfMemory.
[[noreturn]] void RethrowWithPrefix(const std::string &prefix);

/// Runs `work`, and puts "where: " before the message of any Error that it throws.
template <class Work>
decltype(auto) InContext(std::string_view where, Work &&work) {
  try {
    return std::forward<Work>(work)();
  } catch (const std::exception &) {
    RethrowWithPrefix(where.empty() ? "" : std::string(where) + ": ");
  }
}

/// Runs the body of a public function, which may throw nothing but an Error.
template <class Work>
decltype(auto) Guarded(Work &&work) {
  return InContext("", std::forward<Work>(work));
}

}  // namespace nnetkit
