#pragma once

// Output: writes bytes to whatever one of Kaldi's wxfilenames names.

#include <memory>
#include <string>
#include <string_view>

#include "matrix/view.h"

namespace nnetkit {

class File;
class GzipWriter;
class Replacement;

/// Buffered bytes to a file, "-" or "| command". A name that ends in ".gz" is gzipped. Errors name
/// the output, and some appear only in Close.
class Output {
 public:
  enum Mode {
    /// A regular file keeps its old contents unless Close succeeds, even if the process is killed.
    kAtomic,
    /// The file is emptied at once, and others can read it as it grows.
    kInPlace,
  };

  explicit Output(const std::string &wxfilename, Mode mode = kAtomic);
  /// Appends to `*buffer` at each Write.
  explicit Output(std::string *buffer);
  Output(const Output &) = delete;
  ~Output();

  const std::string &Name() const { return name_; }
  /// Counts bytes before gzip.
  int64 Position() const { return position_; }

  /// A large write goes straight to the file.
  void Write(std::string_view bytes);
  void Flush();
  void Close();

 private:
  File OpenFile(Mode mode);
  void Send(std::string_view bytes);

  std::string name_;
  std::string *memory_ = nullptr;
  std::unique_ptr<Replacement> replacement_;
  std::unique_ptr<File> file_;
  std::unique_ptr<GzipWriter> gzip_;
  std::string pending_;
  int64 position_ = 0;
};

}  // namespace nnetkit
