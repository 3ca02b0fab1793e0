#include "nnet/train/dropout-schedule.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/fields.h"

namespace nnetkit {

std::vector<DropoutSchedule::Point> DropoutSchedule::ParsePoints(std::string_view text) {
  const std::vector<std::string_view> items = Split(text, ",");
  if (items.size() < 2) Fail("it needs a first and a last proportion");
  std::vector<Point> points;
  for (const std::string_view item : items) {
    const size_t at = item.find('@');
    const double usual = points.empty() ? 0 : points.size() + 1 == items.size() ? 1 : 0.5;
    const Point point = {at == item.npos ? usual : Parse<double>(item.substr(at + 1)),
                         Parse<double>(item.substr(0, at))};
    CheckBounds("a proportion", point.proportion, kProportion);
    CheckBounds("a share of the run", point.done, kProportion);
    if (!points.empty() && point.done < points.back().done)
      Fail("its shares of the run must not decrease");
    points.push_back(point);
  }
  return points;
}

DropoutSchedule::DropoutSchedule(std::string_view text, Nnet &nnet) {
  for (const std::string_view word : Words(text)) {
    InContext("the dropout schedule " + Quoted(word), [&] {
      const size_t equals = word.find('=');
      const std::string glob(equals == word.npos ? "*" : word.substr(0, equals));
      Curve &curve = curves_.emplace_back(Curve{ParsePoints(word.substr(equals + 1))});
      for (int32 c = 0; c < nnet.NumComponents(); ++c) {
        BaseFloat *proportion = nnet.GetComponent(c).DropoutProportion();
        if (proportion != nullptr && fnmatch(glob.c_str(), nnet.ComponentName(c).c_str(), 0) == 0) {
          curve.proportions.push_back(proportion);
        }
      }
      if (curve.proportions.empty()) Fail("it applies to no dropout component");
    });
  }
}

void DropoutSchedule::Apply(double done) const {
  for (const auto &[points, proportions] : curves_) {
    const auto next = std::ranges::upper_bound(points, done, {}, &Point::done);
    const Point before = next == points.begin() ? *next : next[-1];
    const Point after = next == points.end() ? before : *next;
    const double share =
        after.done > before.done ? (done - before.done) / (after.done - before.done) : 0;
    for (BaseFloat *proportion : proportions) {
      *proportion = static_cast<BaseFloat>(std::lerp(before.proportion, after.proportion, share));
    }
  }
}

}  // namespace nnetkit
