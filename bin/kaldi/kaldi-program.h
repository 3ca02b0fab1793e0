#pragma once

// One of Kaldi's programs, run as a child. It opens no command and no output file itself: Kaldi
// only warns of a command that fails, writes no gzip, and empties a file before it has a result.

#include <functional>
#include <string>
#include <vector>

#include "matrix/io/file.h"

namespace nnetkit {

class KaldiProgram {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit KaldiProgram(std::string name) : name_(std::move(name)) {}

  // Each of these returns what to give the program as an argument.

  std::string FromBytes(std::string_view bytes);
  /// `write` will run on a thread of its own, and fill a pipe of that capacity.
  std::string FromWriter(std::function<void(const Sink &)> write, int32 capacity = 1 << 16);
  std::string FromFile(const std::string &rxfilename);
  /// An empty wspecifier stays empty.
  std::string ToTable(const std::string &wspecifier);

  /// Runs the program to its end, and then completes the outputs. Throws if it fails, or anything
  /// that feeds it or takes its output. `crash_hint` follows the report of a crash.
  void Run(std::vector<std::string> arguments, std::string_view crash_hint);

 private:
  std::string Give(const File &file);
  std::string ToFile(const std::string &wxfilename, bool in_place);

  std::string name_;
  std::vector<File> given_;
  std::vector<std::function<void()>> relays_;
  std::vector<std::function<void()>> completions_;
};

}  // namespace nnetkit
