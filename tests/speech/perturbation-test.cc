// The copies of a recording that fine-tuning learns from.

#include "speech/fine-tune/perturbation.h"

#include <catch2/catch.hpp>
#include <cmath>

namespace nnetkit {
namespace {

TEST_CASE("Copies' speeds are spread evenly about 1", "[speech]") {
  CHECK(PerturbedSpeed(0, 1) == 1);
  CHECK(PerturbedSpeed(0, 15) == Approx(0.85));
  CHECK(PerturbedSpeed(7, 15) == 1);
  CHECK(PerturbedSpeed(9, 15) == Approx(1.04));
  CHECK(PerturbedSpeed(14, 15) == Approx(1.15));
}

TEST_CASE("A perturbed click has a short echo, and half the time faint noise", "[speech]") {
  constexpr int32 kDraws = 200, kLength = 20000, kFilterLength = 5;
  Vector click(kLength);
  click[0] = 1;
  RandomEngine random(1);
  int32 noisy = 0;
  for (int32 draw = 0; draw < kDraws; ++draw) {
    const Vector copy = PerturbChannel(click, random);
    REQUIRE(copy.size() == click.size());
    CHECK(std::abs(std::log2(copy[0])) < 1.02);
    double signal = 0, noise = 0;
    for (int32 t = 0; t < kLength; ++t) (t < kFilterLength ? signal : noise) += copy[t] * copy[t];
    if (noise == 0) continue;
    ++noisy;
    CHECK(10 * std::log10(signal / noise) == Approx(20).margin(10.5));
  }
  CHECK(noisy == Approx(kDraws / 2.0).margin(25));
  CHECK(PerturbChannel({}, random).empty());
}

}  // namespace
}  // namespace nnetkit
