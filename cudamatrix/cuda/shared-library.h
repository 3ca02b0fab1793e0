#pragma once

// NVIDIA's libraries are opened at run time, so that the program starts without them.

#include <dlfcn.h>

#include <string>
#include <vector>

#include "matrix/error.h"

namespace nnetkit::cuda {

/// A base for a struct that lists a library's functions with NNETKIT_IMPORT.
class SharedLibrary {
 protected:
  /// Opens the first of `files` that exists. `title` names the library in errors.
  SharedLibrary(const char *title, const std::vector<std::string> &files) : title_(title) {
    for (const std::string &file : files) {
      if (handle_ == nullptr) handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    if (handle_ == nullptr) Fail("cannot open {}; is it on LD_LIBRARY_PATH? {}", title, dlerror());
  }

  template <class Function>
  Function *Find(const char *name) const {
    void *symbol = dlsym(handle_, name);
    if (symbol == nullptr) Fail("{} has no {}", title_, name);
    return reinterpret_cast<Function *>(symbol);
  }

 private:
  const char *title_;
  void *handle_ = nullptr;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared here.
#define NNETKIT_IMPORT(name) decltype(&::name) name = Find<decltype(::name)>(#name)

}  // namespace nnetkit::cuda
