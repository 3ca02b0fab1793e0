// Draws the speeds, filters and noises of a recording's copies.

#include "speech/fine-tune/perturbation.h"

#include <array>
#include <cmath>
#include <numeric>

namespace nnetkit {
namespace {

float Between(float low, float high, RandomEngine &random) {
  return std::uniform_real_distribution<float>(low, high)(random);
}

/// y[t] = gain * (x[t] + sum_j h[j] x[t - j]), where h[j] is drawn from within 0.6 / j of 0.
Vector Filtered(ConstVectorView samples, RandomEngine &random) {
  constexpr float kMostEcho = 0.6f;
  std::array<float, 5> filter = {std::exp2(Between(-1, 1, random))};
  for (size_t j = 1; j < filter.size(); ++j)
    filter[j] = filter[0] * Between(-kMostEcho, kMostEcho, random) / static_cast<float>(j);
  Vector filtered(samples.size());
  for (size_t j = 0; j < filter.size(); ++j) {
    for (size_t t = j; t < samples.size(); ++t) filtered[t] += filter[j] * samples[t - j];
  }
  return filtered;
}

/// The noise is white noise through one pole, scaled to a variance of 1.
void AddNoise(Vector &samples, RandomEngine &random) {
  const double energy = std::inner_product(samples.begin(), samples.end(), samples.begin(), 0.0);
  const auto rms = static_cast<float>(std::sqrt(energy / static_cast<double>(samples.size())));
  const float level = rms * std::pow(10.0f, -Between(10, 30, random) / 20);
  const float pole = Between(0.05f, 0.95f, random);
  std::normal_distribution<float> white(0, std::sqrt(1 - pole * pole));
  for (float noise = 0; float &sample : samples) {
    noise = pole * noise + white(random);
    sample += level * noise;
  }
}

}  // namespace

float PerturbedSpeed(int32 copy, int32 count) {
  constexpr float kMostPercent = 15;
  const auto from_middle = static_cast<float>(2 * copy + 1 - count);
  return 1 +
         std::round(kMostPercent * from_middle / static_cast<float>(std::max(count - 1, 1))) / 100;
}

Vector PerturbChannel(ConstVectorView samples, RandomEngine &random) {
  Vector perturbed = Filtered(samples, random);
  if (random() % 2 == 0 && !samples.empty()) AddNoise(perturbed, random);
  return perturbed;
}

}  // namespace nnetkit
