#pragma once

// Progress messages and warnings, which a program can redirect.

#include <fmt/format.h>

#include <functional>
#include <string_view>
#include <utility>

namespace nnetkit {

enum class Severity { kInfo, kWarning };
using LogHandler = std::function<void(Severity, std::string_view)>;

/// Sends messages to `handler`, one at a time, and returns the handler that it replaces.
/// The first one writes to standard error.
LogHandler SetLogHandler(LogHandler handler);

void LogMessage(Severity severity, std::string_view message);

template <class... Args>
void Log(fmt::format_string<Args...> format, Args &&...args) {
  LogMessage(Severity::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void Warn(fmt::format_string<Args...> format, Args &&...args) {
  LogMessage(Severity::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace nnetkit
