#pragma once

// Changes the proportions of dropout as a run goes on.

#include <string>
#include <string_view>
#include <vector>

#include "nnet/nnet.h"

namespace nnetkit {

/// Kaldi's --trainer.dropout-schedule, as "0,0@0.2,0.5@0.5,0": proportions at shares of the run,
/// with straight lines between them. The first is at 0 and the last at 1; one without "@" between
/// them is at 0.5. Several may be joined by spaces, each after "GLOB=" for its components.
class DropoutSchedule {
 public:
  /// Throws if `text` is malformed, or if one of its schedules applies to no dropout.
  DropoutSchedule(std::string_view text, Nnet &nnet);

  /// Sets the network's proportions for when the share `done` of the run is done.
  void Apply(double done) const;

 private:
  struct Point {
    double done = 0;
    double proportion = 0;
  };
  struct Curve {
    std::vector<Point> points;
    std::vector<BaseFloat *> proportions;
  };

  static std::vector<Point> ParsePoints(std::string_view text);

  std::vector<Curve> curves_;
};

}  // namespace nnetkit
