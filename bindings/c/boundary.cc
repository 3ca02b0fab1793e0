#include "bindings/c/boundary.h"

#include "matrix/interruption.h"
#include "matrix/text.h"

namespace nnetkit::capi {
namespace {

/// The message has a fixed size, so that it can be set when memory has run out.
thread_local std::array<char, 2048> last_error;

thread_local int (*interrupt_check)() = nullptr;

nnetkit_status Record(std::string_view message, nnetkit_status status) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

std::vector<std::string> WordsOf(const char *const *flags) {
  std::vector<std::string> words;
  for (; flags != nullptr && *flags != nullptr; ++flags) {
    const std::string &word = words.emplace_back(*flags);
    if (!word.starts_with("--") || word == "--help" || word == "--version") {
      Fail("expected a flag such as --name=value, got {}", Quoted(word));
    }
  }
  return words;
}

}  // namespace

nnetkit_status Status(const std::function<void()> &work) noexcept {
  // A call that the check itself makes is not checked.
  const Interruption interruption(Interruption::Current() == nullptr ? interrupt_check : nullptr);
  try {
    work();
    return NNETKIT_OK;
  } catch (const OutOfMemory &error) {
    return Record(error.what(), NNETKIT_OUT_OF_MEMORY);
  } catch (const std::bad_alloc &) {
    return Record("out of memory", NNETKIT_OUT_OF_MEMORY);
  } catch (const std::exception &error) {
    return Record(error.what(), NNETKIT_ERROR);
  }
}

ConstMatrixView ViewOf(const nnetkit_view &view) {
  const auto [data, rows, cols, stride] = view;
  if (rows < 0 || cols < 0 || (rows > 1 && stride < cols)) {
    Fail("a matrix cannot have {} rows of {} columns, with a stride of {}", rows, cols, stride);
  }
  return {rows > 0 && cols > 0 ? &Deref(data) : data, rows, cols, rows > 1 ? stride : cols};
}

std::vector<ConstMatrixView> ViewsOf(const nnetkit_view *views, size_t count) {
  std::vector<ConstMatrixView> result(count);
  std::ranges::transform(List(views, count), result.begin(), ViewOf);
  return result;
}

void HandOut(Matrix matrix, nnetkit_matrix *result) {
  std::vector<Matrix> one;
  one.push_back(std::move(matrix));
  HandOut(std::move(one), List(result, 1));
}

void HandOut(std::vector<Matrix> matrices, std::span<nnetkit_matrix> results) {
  // All or none, should memory run out.
  std::vector<std::unique_ptr<Matrix>> owners;
  owners.reserve(matrices.size());
  for (Matrix &matrix : matrices) owners.push_back(std::make_unique<Matrix>(std::move(matrix)));
  for (size_t i = 0; i < owners.size(); ++i) {
    const MatrixView view = owners[i]->View();
    results[i] = {view.data, view.rows, view.cols, owners[i].release()};
  }
}

Flags::Flags(const char *const *words) : words_(WordsOf(words)) {
  AddStandardFlags();
  Ignore({"print-args"});
}

}  // namespace nnetkit::capi

const char *nnetkit_last_error() { return nnetkit::capi::last_error.data(); }

const char *nnetkit_version() { return NNETKIT_VERSION; }

void nnetkit_set_interrupt_check(int (*check)()) { nnetkit::capi::interrupt_check = check; }

void nnetkit_matrix_free(nnetkit_matrix *matrix) {
  if (matrix != nullptr) delete static_cast<nnetkit::Matrix *>(std::exchange(*matrix, {}).owner);
}
