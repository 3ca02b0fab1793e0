#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

#include "matrix/log.h"
#include "tests/skip.h"

namespace nnetkit {
namespace {

std::string skip_reason;

/// Appends a line for each test case to the file from which tests/run.sh takes its totals.
class Tally : public Catch::TestEventListenerBase {
 public:
  using Catch::TestEventListenerBase::TestEventListenerBase;

  // Many tests provoke warnings. One that checks them sets a handler of its own.
  void testRunStarting(const Catch::TestRunInfo &) override {
    SetLogHandler([](Severity, std::string_view) {});
  }

  void testCaseEnded(const Catch::TestCaseStats &stats) override {
    const std::string reason = std::exchange(skip_reason, "");
    const char *path = std::getenv("TALLY");
    if (path == nullptr) return;
    const std::string unless_failed = reason.empty() ? "passed" : "skipped " + reason;
    std::ofstream(path, std::ios::app)
        << (stats.totals.assertions.allOk() ? unless_failed : "failed") << '\n';
  }
};

CATCH_REGISTER_LISTENER(Tally)

}  // namespace

void SkipTest(std::string_view reason) { skip_reason = reason; }

}  // namespace nnetkit
