#include "matrix/error.h"

#include <new>

#include "matrix/view.h"

namespace nnetkit {

void RethrowWithPrefix(const std::string &prefix) {
  try {
    throw;
  } catch (const std::bad_alloc &) {
    throw OutOfMemory(prefix + "out of memory");
  } catch (const std::length_error &) {
    throw OutOfMemory(prefix + "out of memory");
  } catch (const OutOfMemory &error) {
    throw OutOfMemory(prefix + error.what());
  } catch (const Error &error) {
    if (prefix.empty()) throw;
    throw Error(prefix + error.what());
  }
}

void FailRange(int64 first, int64 count, int64 size) {
  Fail("a range of {} from {} on does not fit a size of {}", count, first, size);
}

}  // namespace nnetkit
