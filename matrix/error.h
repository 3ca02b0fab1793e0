#pragma once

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

/// Runs `work`, and puts "where: " before the message of any Error that it throws.
template <class Work>
decltype(auto) InContext(std::string_view where, Work &&work) {
  try {
    return std::forward<Work>(work)();
  } catch (const Error &error) {
    Fail("{}: {}", where, error.what());
  }
}

}  // namespace nnetkit
