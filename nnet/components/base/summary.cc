// Percentiles, mean and deviation of a vector, as text.

#include "nnet/components/base/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace nnetkit {

std::string Summary(ConstVectorView values) {
  constexpr std::array kPercents = {0, 1, 2, 5, 10, 20, 50, 80, 90, 95, 98, 99, 100};
  Vector sorted(values.begin(), values.end());
  std::ranges::sort(sorted,
                    [](float a, float b) { return std::isnan(b) ? !std::isnan(a) : a < b; });
  std::string percents, percentiles;
  for (const int percent : kPercents) {
    const std::string_view before = percent == 0 ? "" : percent == 10 || percent == 95 ? " " : ",";
    percents += fmt::format("{}{}", before, percent);
    percentiles += fmt::format("{}{:.2g}", before, sorted[(sorted.size() - 1) * percent / 100]);
  }
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return fmt::format("[percentiles({})=({}), mean={:.3g}, stddev={:.3g}]", percents, percentiles,
                     mean, std::sqrt(squares / count));
}

}  // namespace nnetkit
