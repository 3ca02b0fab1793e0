// Maps files with mmap.

#include "speech/graph/mapped-file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "matrix/error.h"
#include "matrix/io/file.h"

namespace nnetkit {

MappedFile::MappedFile(const std::string &path) : name_(path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
  if (!file.Size()) Fail("{} is not a regular file", path);
  const size_t size = *file.Size();
  if (size == 0) return;
  void *data = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.Descriptor(), 0);
  if (data == MAP_FAILED) FailSystem("cannot map", path);
  owner_ = std::shared_ptr<void>(data, [size](void *mapping) { munmap(mapping, size); });
  bytes_ = {static_cast<const char *>(data), size};
  mapped_ = true;
}

MappedFile::MappedFile(std::string name, std::string bytes) : name_(std::move(name)) {
  const auto owned = std::make_shared<const std::string>(std::move(bytes));
  bytes_ = *owned;
  owner_ = owned;
}

void MappedFile::Release(std::string_view part) const {
  if (!mapped_) return;
  const size_t into_page = (part.data() - bytes_.data()) % getpagesize();
  madvise(const_cast<char *>(part.data()) - into_page, part.size() + into_page, MADV_DONTNEED);
}

void ByteReader::FailCutShort() const {
  Fail("the file is cut short or damaged: it ends after {} bytes, and more should follow",
       all_.size());
}

}  // namespace nnetkit
