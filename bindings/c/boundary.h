#pragma once

// What the functions of nnetkit.h share: they check what C hands them, and let no exception out.

#include <algorithm>
#include <functional>
#include <span>

#include "bindings/c/nnetkit.h"
#include "matrix/error.h"
#include "matrix/options/flag-set.h"

namespace nnetkit::capi {

/// Runs `work`, and turns what it throws into a status and the thread's last error.
nnetkit_status Status(const std::function<void()> &work) noexcept;

template <class T>
T &Deref(T *pointer) {
  if (pointer == nullptr) Fail("an argument is NULL");
  return *pointer;
}

inline std::string Text(const char *text) { return &Deref(text); }

template <class T>
std::span<T> List(T *first, size_t count) {
  return {count == 0 ? first : &Deref(first), count};
}

ConstMatrixView ViewOf(const nnetkit_view &view);
std::vector<ConstMatrixView> ViewsOf(const nnetkit_view *views, size_t count);

// HandOut and New pass ownership to the caller.

void HandOut(Matrix matrix, nnetkit_matrix *result);
void HandOut(std::vector<Matrix> matrices, std::span<nnetkit_matrix> results);

template <class Handle, class... Members>
void New(Handle **result, Members &&...members) {
  Handle *&handle = Deref(result);
  handle = new Handle{std::forward<Members>(members)...};
}

/// The flags of one call: register the options, and then Parse.
class Flags : public FlagSet {
 public:
  explicit Flags(const char *const *words);
  const std::vector<std::string> &Words() const { return words_; }
  void Parse() { SetFromWords(words_); }

 private:
  std::vector<std::string> words_;
};

}  // namespace nnetkit::capi
