#pragma once

// The types of exception that the library throws.

#include <stdexcept>

namespace nnetkit {

/// What the library throws for bad input or a failing system. CUDA code throws it directly; all
/// other code calls Fail, in error.h.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The host or the device has no room. Nothing is damaged: the caller may try a smaller batch.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace nnetkit
