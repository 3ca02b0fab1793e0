#include "matrix/io/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "matrix/error.h"
#include "matrix/io/file.h"
#include "matrix/io/gzip.h"
#include "matrix/io/replacement.h"
#include "matrix/log.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

constexpr size_t kOutputBufferSize = 1 << 16;
constexpr int kCreateFlags = O_WRONLY | O_CREAT | O_CLOEXEC;

}  // namespace

Output::Output(const std::string &wxfilename, Mode mode) : name_(Trim(wxfilename)) {
  if (name_.empty()) Fail("the name of an output file is empty");
  if (name_ == "-") {
    name_ = "standard output";
    file_ = std::make_unique<File>(File::Standard(File::kWrite));
  } else if (name_.starts_with('|')) {
    const std::string command(Trim(std::string_view(name_).substr(1)));
    file_ = std::make_unique<File>(File::Command(command, File::kWrite));
  } else if (name_.ends_with('|')) {
    Fail("{} is an input pipe; an output is written \"| command\"", Quoted(name_));
  } else {
    name_ = PathOfFileUrl(name_).value_or(name_);
    if (name_.ends_with(".gz")) gzip_ = std::make_unique<GzipWriter>();
    file_ = std::make_unique<File>(OpenFile(mode));
  }
}

Output::Output(std::string *buffer) : name_("memory"), memory_(buffer) {}

File Output::OpenFile(Mode mode) {
  RefuseClaimed(name_);
  struct stat old {};
  const bool exists = stat(name_.c_str(), &old) == 0;
  if (mode == kInPlace || NamesDescriptor(name_) || (exists && !S_ISREG(old.st_mode))) {
    return {open(name_.c_str(), kCreateFlags | O_TRUNC, kCreateMode), name_};
  }
  replacement_ = std::make_unique<Replacement>(name_);
  return replacement_->Open();
}

Output::~Output() {
  if (replacement_ || (file_ && file_->IsInherited())) return;
  try {
    Close();
  } catch (const std::exception &error) {
    LogMessage(Severity::kWarning, error.what());
  }
}

void Output::Write(std::string_view bytes) {
  position_ += std::ssize(bytes);
  if (memory_ != nullptr) {
    memory_->append(bytes);
    return;
  }
  if (pending_.size() + bytes.size() > kOutputBufferSize) Flush();
  if (bytes.size() >= kOutputBufferSize) {
    Send(bytes);
  } else {
    pending_.append(bytes);
  }
}

void Output::Flush() {
  if (pending_.empty()) return;
  Send(pending_);
  pending_.clear();
}

void Output::Send(std::string_view bytes) {
  if (!file_) Fail("cannot write {}: it is closed", name_);
  // The file is dropped if the write throws, so that one fault is reported once.
  std::unique_ptr<File> file = std::move(file_);
  if (gzip_) {
    gzip_->Write(*file, bytes);
  } else {
    file->Write(bytes);
  }
  file_ = std::move(file);
}

void Output::Close() {
  if (!file_) return;
  file_->Write("");  // Throws in the child of a fork, which must not commit the file.
  Flush();
  const std::unique_ptr<File> file = std::move(file_);
  if (gzip_) gzip_->Finish(*file);
  replacement_ ? replacement_->Commit(*file) : file->Close();
}

}  // namespace nnetkit
