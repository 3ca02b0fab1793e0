// libFuzzer's entry points. FUZZ_TARGET names the target. If FUZZ_CORPUS names a folder, the
// target's starting inputs are first written there.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "cudamatrix/device.h"
#include "matrix/error.h"
#include "matrix/io/output.h"
#include "matrix/log.h"
#include "matrix/threads.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/targets.h"

namespace nnetkit::fuzz {
namespace {

const Target &ChosenTarget() {
  static const Target &chosen = []() -> const Target & {
    const char *name = std::getenv("FUZZ_TARGET");
    for (const Target &target : Targets()) {
      if (name != nullptr && target.name == name) return target;
    }
    std::fputs("FUZZ_TARGET names no target; the Makefile lists them\n", stderr);
    std::exit(1);
  }();
  return chosen;
}

void WriteSeeds(std::string_view folder) {
  int32 number = 0;
  for (const std::string &seed : ChosenTarget().seeds()) {
    Output output(fmt::format("{}/seed-{}", folder, ++number));
    output.Write(seed);
    output.Close();
  }
}

bool ReplaceNumber(std::string &text, RandomEngine &random) {
  constexpr std::array kNumbers = {"0",    "1",          "-1",      "2",          "3",
                                   "9973", "65536",      "1000000", "-1000000",   "16777217",
                                   "1e38", "1e-45",      "nan",     "1073741824", "2147483647",
                                   "inf",  "-2147483648"};
  const size_t begin = text.find_first_of("0123456789", random() % (text.size() + 1));
  if (begin == std::string::npos) return false;
  const size_t end = text.find_first_not_of("0123456789.", begin);
  text.replace(begin, end - begin, kNumbers[random() % kNumbers.size()]);
  return true;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int * /*argc*/, char *** /*argv*/) {
  SetNumThreads(1);
  SetLogHandler([](Severity, std::string_view) {});
  // An input may name "-".
  if (std::freopen("/dev/null", "r", stdin) == nullptr) std::abort();
  if (const char *folder = std::getenv("FUZZ_CORPUS")) WriteSeeds(folder);
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8 *data, size_t size, size_t max_size);

/// Changing bytes seldom takes a written number to a limit, so a third of the changes do just that.
extern "C" size_t LLVMFuzzerCustomMutator(uint8 *data, size_t size, size_t max_size,
                                          unsigned seed) {
  RandomEngine random(seed);
  std::string text(data, data + size);
  if (random() % 3 != 0 || !ReplaceNumber(text, random) || text.size() > max_size)
    return LLVMFuzzerMutate(data, size, max_size);
  std::copy(text.begin(), text.end(), data);
  return text.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8 *data, size_t size) {
  const Sandbox sandbox;
  try {
    ChosenTarget().run({data, data + size});
  } catch (const OutOfMemory &) {
    throw;  // A size from the input was trusted.
  } catch (const Error &) {
    return 0;
  }
  return 0;
}

}  // namespace nnetkit::fuzz
