// Exports LengthsPadComponent. ONNX's Pad lacks most of the modes, and reflects only once, so the
// frames are gathered.

#include "nnet/onnx/layers.h"

namespace nnetkit::exporter {
namespace {

/// The frame that stands for each of `times`, in a sequence of `length` frames.
Tensor Frames(Builder &b, std::string_view mode, const Tensor &times, const Tensor &length) {
  const Tensor last = b.Op("Sub", {length, b.Integer(1)});
  if (mode == "wrap") return b.Op("Mod", {times, length});
  if (mode != "reflect" && mode != "symmetric") return b.Op("Clip", {times, b.Integer(0), last});
  // Time t has the same frame as time `mirror` - t.
  const Tensor mirror = b.Op("Add", {last, mode == "reflect" ? last : length});
  const Tensor period =
      mode == "reflect" ? b.Op("Max", {mirror, b.Integer(1)}) : b.Op("Add", {length, length});
  const Tensor phase = b.Op("Mod", {times, period});
  return b.Op("Min", {phase, b.Op("Sub", {mirror, phase})});
}

/// From `edges` to `padding`, where `share` goes from 0 to 1.
Tensor Ramp(Builder &b, const Tensor &edges, const Tensor &padding, const Tensor &share) {
  const Tensor from_edge = b.Op("Mul", {edges, b.Op("Sub", {b.Float(1), share})});
  const Tensor blend = b.Op("Add", {from_edge, b.Op("Mul", {padding, share})});
  return b.Op("Where", {b.Op("Less", {share, b.Float(1)}), blend, padding});
}

}  // namespace

Tensor ExportLengthsPad(Builder &b, const Component &component, const Tensor &in) {
  const auto target = Option<int32>(component, "target-length");
  const auto mode = Option<std::string>(component, "mode");
  const auto side = Option<std::string>(component, "side");
  const Tensor x =
      Option<std::string>(component, "overflow") == "truncate"
          ? b.Slice(in, kTimeAxis, 0, target)
          : b.Checked(in, b.Op("LessOrEqual", {b.Size(in, kTimeAxis), b.Integer(target)}),
                      "too_many_frames");
  const Tensor length = b.Size(x, kTimeAxis);
  const Tensor spare = b.Op("Sub", {b.Integer(target), length});
  const Tensor before =
      side == "right" ? b.Integer(0) : b.Op("Div", {spare, b.Integer(side == "both" ? 2 : 1)});
  const Tensor rows = b.Op("Range", {b.Integer(0), b.Integer(target), b.Integer(1)});
  const Tensor times = b.Op("Sub", {rows, before});
  const Tensor frames = Frames(b, mode, times, length);
  Tensor gathered = b.Gather(x, kTimeAxis, frames);
  if (mode != "constant" && mode != "mean" && mode != "linear-ramp") return gathered;

  const auto as_column = [&](const Tensor &row) {
    return b.Op("Unsqueeze", {row, b.Integers({1})});
  };
  Tensor padding = mode == "mean" ? b.Reduce("Mean", x, {kTimeAxis})
                                  : b.Float(Option<float>(component, "padding-value"));
  if (mode == "linear-ramp") {
    const Tensor distance = b.ToFloat(b.Op("Abs", {b.Op("Sub", {times, frames})}));
    const Tensor width =
        b.Op("Where", {b.Op("Less", {times, b.Integer(0)}), before, b.Op("Sub", {spare, before})});
    padding = Ramp(b, gathered, padding, as_column(b.Op("Div", {distance, b.ToFloat(width)})));
  }
  return b.Op("Where", {as_column(b.Op("Equal", {times, frames})), gathered, padding});
}

}  // namespace nnetkit::exporter
