// Exports a TimeHeightConvolutionComponent as Conv.

#include <algorithm>
#include <numeric>

#include "nnet/onnx/layers.h"

namespace nnetkit::exporter {
namespace {

using Offsets = std::vector<std::pair<int32, int32>>;

/// The evenly spaced positions that hold all the offsets along one axis.
class KernelAxis {
 public:
  KernelAxis(const Offsets &offsets, int32 Offsets::value_type::*member)
      : first_(offsets[0].*member), last_(first_) {
    for (const auto &offset : offsets) {
      spacing_ = std::gcd(spacing_, offset.*member - first_);
      first_ = std::min<int64>(first_, offset.*member);
      last_ = std::max<int64>(last_, offset.*member);
    }
  }

  int64 First() const { return first_; }
  int64 Last() const { return last_; }
  int64 Size() const { return Place(last_) + 1; }
  int64 Place(int64 offset) const { return spacing_ == 0 ? 0 : (offset - first_) / spacing_; }
  /// Over an input whose elements are `stride` apart.
  int64 Dilation(int64 stride) const { return std::max<int64>(spacing_ / stride, 1); }

 private:
  int64 first_;
  int64 last_;
  int64 spacing_ = 0;
};

/// From [filter out, offset, filter in] to [filter out, filter in, time, height], with zeros where
/// there is no offset.
Tensor Kernel(Builder &b, ConstMatrixView weights, const Offsets &offsets, const KernelAxis &time,
              const KernelAxis &height) {
  const int64 filters_in = weights.cols / std::ssize(offsets);
  const int64 area = time.Size() * height.Size();
  b.CheckRoom(static_cast<double>(weights.rows * filters_in) * static_cast<double>(area));
  Vector kernel(weights.rows * filters_in * area);
  for (int64 k = 0; k < std::ssize(offsets); ++k) {
    const int64 place =
        time.Place(offsets[k].first) * height.Size() + height.Place(offsets[k].second);
    for (int64 out = 0; out < weights.rows; ++out) {
      for (int64 in = 0; in < filters_in; ++in) {
        kernel[(out * filters_in + in) * area + place] = weights(out, k * filters_in + in);
      }
    }
  }
  return b.Floats(kernel, {weights.rows, filters_in, time.Size(), height.Size()});
}

}  // namespace

Tensor ExportConvolution(Builder &b, const Component &component, const Tensor &in, int32 in_stride,
                         int32 out_stride) {
  const auto offsets = Option<Offsets>(component, "offsets");
  const KernelAxis time(offsets, &Offsets::value_type::first);
  const KernelAxis height(offsets, &Offsets::value_type::second);
  const int64 height_in = Option<int32>(component, "height-in");
  const int64 subsample = Option<int32>(component, "height-subsample-out");
  const int64 end = (Option<int32>(component, "height-out") - 1) * subsample + height.Last() + 1;

  Tensor image = b.ShapeRows(in, {height_in, Option<int32>(component, "num-filters-in")});
  image = b.Slice(image, kColumnAxis, std::max<int64>(height.First(), 0),
                  end < height_in ? end : kToEnd);
  image = b.Op("Transpose", {image}, {{"perm", Ints{0, 3, 1, 2}}});

  const std::vector<NamedParameter> parameters = component.NamedParameters();
  const Tensor kernel = Kernel(b, HostMirror(parameters[0].values).View(), offsets, time, height);
  const Matrix bias = ToHost(parameters[1].values);
  const Ints pads = {0, std::max<int64>(-height.First(), 0), 0,
                     std::max<int64>(end - height_in, 0)};
  image = b.Op("Conv", {image, kernel, b.Floats(bias.Row(0))},
               {{"kernel_shape", Ints{time.Size(), height.Size()}},
                {"dilations", Ints{time.Dilation(in_stride), height.Dilation(1)}},
                {"strides", Ints{out_stride / in_stride, subsample}},
                {"pads", pads}});
  image = b.Op("Transpose", {image}, {{"perm", Ints{0, 2, 3, 1}}});
  return b.ShapeRows(image, {component.OutputDim()});
}

}  // namespace nnetkit::exporter
