#include "matrix/log.h"

#include <pthread.h>

#include <cstdio>
#include <mutex>
#include <string>

namespace nnetkit {
namespace {

void WriteToStandardError(Severity severity, std::string_view message) {
  const std::string line =
      fmt::format("{}{}\n", severity == Severity::kWarning ? "warning: " : "", message);
  std::fputs(line.c_str(), stderr);
}

struct Logger {
  std::mutex mutex;
  LogHandler handler = WriteToStandardError;
};

Logger &TheLogger() {
  // It outlives the threads that still run at exit. A forked child has no thread that holds its
  // mutex.
  static Logger &logger = *new Logger;
  [[maybe_unused]] static const int hooked =
      pthread_atfork(nullptr, nullptr, [] { new (&logger.mutex) std::mutex; });
  return logger;
}

}  // namespace

LogHandler SetLogHandler(LogHandler handler) {
  const std::lock_guard lock(TheLogger().mutex);
  return std::exchange(TheLogger().handler, std::move(handler));
}

void LogMessage(Severity severity, std::string_view message) {
  const std::lock_guard lock(TheLogger().mutex);
  TheLogger().handler(severity, message);
}

}  // namespace nnetkit
