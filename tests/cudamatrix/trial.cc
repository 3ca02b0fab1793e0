#include "tests/cudamatrix/trial.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <cstring>

#include "matrix/threads.h"
#include "tests/backends.h"
#include "tests/cudamatrix/reference.h"

namespace nnetkit::test {
namespace {

bool Agree(float actual, float expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
}

void RequireAgreement(const Vector &actual, const Vector &expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (Agree(actual[i], expected[i], tolerance)) continue;
    FAIL("element " << i << " of " << actual.size() << " is " << actual[i] << ", not "
                    << expected[i]);
  }
}

}  // namespace

template <class F>
CuView Trial::Make(int32 rows, int32 cols, const F &next) {
  constexpr float kGapValue = 12345;
  const int32 margin = strided_ ? 1 : 0;
  Matrix host(rows + 1, cols + 3 * margin, Init::kUndefined);
  for (int32 r = 0; r < host.NumRows(); ++r) {
    for (int32 c = 0; c < host.NumCols(); ++c) {
      host(r, c) = r < rows && c >= margin && c < cols + margin ? next() : kGapValue;
    }
  }
  return matrices_.emplace_back(host.View()).View().RowRange(0, rows).ColRange(margin, cols);
}

CuView Trial::Random(int32 rows, int32 cols, float mean, float deviation) {
  const float reach = std::sqrt(3.0f) * deviation;
  std::uniform_real_distribution<float> uniform(mean - reach, mean + reach);
  return Make(rows, cols, [&] { return uniform(random_); });
}

CuView Trial::Choice(int32 rows, int32 cols, const Vector &values) {
  return Make(rows, cols, [&] { return values[random_() % values.size()]; });
}

CuView Trial::Output(int32 rows, int32 cols, float beta) {
  return beta == 0 ? Make(rows, cols, [] { return NAN; }) : Random(rows, cols);
}

std::vector<int32> Trial::RandomIndices(int32 count, int32 low, int32 high) {
  std::vector<int32> indices(count);
  for (int32 &index : indices) index = low + static_cast<int32>(random_() % (high - low));
  return indices;
}

void Trial::Run(const cu::Kernel &kernel) const {
  if (reference_) {
    RunReference(kernel);
  } else {
    cu::Run(kernel);
  }
}

Vector Trial::Elements() const {
  Vector elements;
  for (const CuMatrix &matrix : matrices_) {
    const HostMirror host(matrix);
    elements.insert(elements.end(), host.View().data, host.View().data + host.View().Size());
  }
  return elements;
}

void CheckKernels(const std::function<void(Trial &)> &body, double tolerance) {
  for (const bool strided : {false, true}) {
    CAPTURE(strided);
    const auto run = [&](bool reference, int32 threads) {
      SetNumThreads(threads);
      Trial trial(strided, reference);
      body(trial);
      return trial.Elements();
    };
    const Vector expected = run(true, 1);
    Everywhere([&] {
      const Vector actual = run(false, 1);
      RequireAgreement(actual, expected, tolerance);
      if (strided || actual.empty()) return;
      REQUIRE(std::memcmp(run(false, 3).data(), actual.data(), actual.size() * sizeof(float)) == 0);
    });
  }
  SetNumThreads(0);
}

}  // namespace nnetkit::test
