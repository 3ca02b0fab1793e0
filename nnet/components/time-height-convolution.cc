// TimeHeightConvolutionComponent: the convolution of Kaldi's CNN recipes.

#include <algorithm>

#include "matrix/io/token-stream.h"
#include "nnet/components/patches.h"

namespace nnetkit {
namespace {

template <class T>
void SortUnique(std::vector<T> &values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

template <class T>
void CheckIncreasing(std::string_view name, const std::vector<T> &values) {
  if (values.empty() ||
      std::adjacent_find(values.begin(), values.end(), std::greater_equal<>()) != values.end()) {
    Fail("{} must be a list in increasing order, without repeats", name);
  }
}

}  // namespace

/// A convolution over time and height. A row is height-major, with the filter index fastest, and
/// heights beyond the input read zeros:
///   y(t, h) = bias + sum over offsets (dt, dh) of W(dt, dh) x(t + dt, h * subsample + dh).
/// Config:  num-filters-in=1 num-filters-out=64 height-in=40 height-out=40 [height-subsample-out=1]
///          (time-offsets=-1,0,1 height-offsets=-1,0,1 | offsets=-1,0;0,0;0,1)
///          [required-time-offsets=all] [init-unit=false]
class TimeHeightConvolutionComponent final
    : public ComponentImpl<TimeHeightConvolutionComponent, WeightedComponent> {
 public:
  static constexpr std::string_view kType = "TimeHeightConvolutionComponent";

  std::vector<Preconditioning> NaturalGradients() const override {
    if (!natural_.enabled) return {};
    Preconditioning options = natural_.ForWeights(true, false);
    options.update_period = 1;
    options.counts_minibatches = true;
    options.shows_samples = false;
    return {options};
  }

  int32 InputDim() const override { return filters_in_ * height_in_; }
  int32 OutputDim() const override { return filters_out_ * height_out_; }
  std::vector<Tap> Taps() const override { return taps_; }

  std::optional<Convolution> AsConvolution() const override {
    std::vector<int32> cells;
    for (int32 k = 0; k < NumOffsets(); ++k) {
      for (int32 h = 0; h < height_out_; ++h) cells.push_back(InputCell(k, h));
    }
    return Convolution(tap_of_offset_, cells);
  }

  void Propagate(const PropagateArgs &args) const override {
    if (IsShallow()) return MakePatches().Convolve(Map(), args.in, args.out);
    std::vector<MappedRows> frames;
    for (int32 col = 0; col < args.in.cols; col += InputDim())
      frames.push_back({args.in.ColRange(col, InputDim())});
    AsConvolution()->Run({frames, weights_, nullptr, {.bias = bias_}, args.out});
  }

  void Backprop(const BackpropArgs &args) const override {
    const Patches patches = MakePatches();
    patches.BackpropParameters(args);
    if (args.in_deriv == nullptr) return;
    if (IsShallow()) return patches.BackpropInput(weights_, args.out_deriv, *args.in_deriv);
    for (int32 first = 0, end = 0; first < NumOffsets(); first = end) {
      while (end < NumOffsets() && tap_of_offset_[end] == tap_of_offset_[first]) ++end;
      const CuView tap_deriv =
          args.in_deriv->ColRange(tap_of_offset_[first] * InputDim(), InputDim());
      BackpropTap({first, end}, args.out_deriv, tap_deriv);
    }
  }

 private:
  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Marker("<Model>");
    fields.Marker("<ConvolutionModel>");
    fields.Required("num-filters-in", "<NumFiltersIn>", &filters_in_, kPositive);
    fields.Required("num-filters-out", "<NumFiltersOut>", &filters_out_, kPositive);
    fields.Required("height-in", "<HeightIn>", &height_in_, kPositive);
    fields.Required("height-out", "<HeightOut>", &height_out_, kPositive);
    fields.Optional("height-subsample-out", "<HeightSubsampleOut>", &subsample_, kPositive);
    fields.Optional("offsets", "<Offsets>", &offsets_);
    fields.Optional("required-time-offsets", "<RequiredTimeOffsets>", &required_times_,
                    kTimeOffset);
    fields.Marker("</ConvolutionModel>");
    ListWeightsAndBias(fields);
    fields.Optional("max-memory-mb", "<MaxMemoryMb>", &max_memory_mb_);
    fields.Optional("use-natural-gradient", "<UseNaturalGradient>", &natural_.enabled);
    fields.Optional("num-minibatches-history", "<NumMinibatchesHistory>", &natural_.history,
                    kPositive);
    natural_.ListAlphas(fields);
    natural_.ListRanks(fields);
  }

  void Initialize(ConfigLine &line, RandomEngine &random) override {
    if (offsets_.empty()) offsets_ = OffsetGrid(line);
    SortUnique(offsets_);
    if (required_times_.empty()) {
      for (const auto &[time, height] : offsets_) required_times_.push_back(time);
    }
    SortUnique(required_times_);
    const int32 cols =
        CheckedDim("num-filters-in times the number of offsets", {filters_in_, NumOffsets()});
    DrawWeights(filters_out_, cols, Gaussian{0, 0}, line, random);
    if (line.Get<bool>("init-unit").value_or(false)) MakeIdentity();
  }

  static IntPairs OffsetGrid(ConfigLine &line) {
    constexpr Bounds kGridSize{1, kMaxTimeOffset, "at most 1000000"};
    const auto times = line.Require<std::vector<int32>>("time-offsets");
    const auto heights = line.Require<std::vector<int32>>("height-offsets");
    CheckIncreasing("time-offsets", times);
    CheckIncreasing("height-offsets", heights);
    CheckBounds("the number of offsets", static_cast<double>(times.size() * heights.size()),
                kGridSize);
    IntPairs grid;
    for (const int32 time : times) {
      for (const int32 height : heights) grid.emplace_back(time, height);
    }
    return grid;
  }

  void MakeIdentity() {
    const auto centre = std::find(offsets_.begin(), offsets_.end(), std::pair(0, 0));
    if (centre == offsets_.end() || filters_in_ != filters_out_) {
      Fail("init-unit needs the offset 0,0, and as many filters out as in");
    }
    Matrix identity(weights_.NumRows(), weights_.NumCols());
    const auto first = static_cast<int32>(centre - offsets_.begin()) * filters_in_;
    for (int32 f = 0; f < filters_out_; ++f) identity(f, first + f) = 1;
    Upload(identity, weights_);
  }

  void Finish() override {
    CheckIncreasing("offsets", offsets_);
    CheckIncreasing("required-time-offsets", required_times_);
    FindTaps();
    CheckedDim("the width of the spliced input", {std::ssize(taps_), height_in_, filters_in_});
    CheckedDim("output-dim", {height_out_, filters_out_});
    CheckedDim("the size of a frame's patches", {height_out_, NumOffsets(), filters_in_});
    CheckShape("the matrix of weights", weights_, filters_out_, NumOffsets() * filters_in_);
    CheckWeights(true);
    CheckHeightsAreReached();
    natural_.ChooseRanks(weights_.NumCols() + 1, filters_out_, 80);
  }

  void FindTaps() {
    taps_.clear();
    tap_of_offset_.clear();
    for (const auto &[time, height] : offsets_) {
      CheckBounds("a time offset", time, kTimeOffset);
      if (taps_.empty() || taps_.back().offset != time) {
        taps_.push_back(
            {time, std::binary_search(required_times_.begin(), required_times_.end(), time)});
      }
      tap_of_offset_.push_back(static_cast<int32>(taps_.size()) - 1);
    }
    const auto required =
        std::count_if(taps_.begin(), taps_.end(), [](Tap tap) { return tap.required; });
    if (required != std::ssize(required_times_))
      Fail("required-time-offsets must be among the time offsets");
  }

  void CheckHeightsAreReached() const {
    std::vector<int64> shifts;
    shifts.reserve(offsets_.size());
    for (const auto &[time, height] : offsets_) shifts.push_back(height);
    std::sort(shifts.rbegin(), shifts.rend());
    int64 unreached = 0;  // Each shift serves a run of output heights, in this order.
    for (const int64 shift : shifts) {
      const int64 h = unreached * subsample_ + shift;
      if (h >= 0 && h < height_in_) unreached += DivideUp(height_in_ - h, subsample_);
    }
    if (unreached < height_out_) {
      Fail("height-out is {}, but no offset takes height {} to the input", height_out_, unreached);
    }
  }

  int32 NumOffsets() const { return static_cast<int32>(offsets_.size()); }

  /// With so few filters, row maps would be about as large as the patches.
  bool IsShallow() const { return filters_in_ < 8; }

  /// The input height that offset k gives output height h.
  int32 InputCell(int32 k, int32 h) const {
    const int64 source = int64{h} * subsample_ + offsets_[k].second;
    return source < 0 || source >= height_in_ ? kNoRow : static_cast<int32>(source);
  }

  Patches MakePatches() const {
    std::vector<int32> cells;
    for (int32 h = 0; h < height_out_; ++h) {
      for (int32 k = 0; k < NumOffsets(); ++k) {
        const int32 cell = InputCell(k, h);
        cells.push_back(cell == kNoRow ? kNoRow : tap_of_offset_[k] * height_in_ + cell);
      }
    }
    return {cells, height_out_, filters_in_};
  }

  /// The derivative of one frame of the spliced input is itself a convolution, of the output's
  /// derivative with the transposed weights of the offsets that read that frame.
  void BackpropTap(IndexRange offsets, CuConstView out_deriv, CuView tap_deriv) const {
    std::vector<int32> cells(int64{offsets.Size()} * height_in_, kNoRow);
    CuMatrix transposed(filters_in_, offsets.Size() * filters_out_, Init::kUndefined);
    for (int32 i = 0; i < offsets.Size(); ++i) {
      const int32 k = offsets.begin + i;
      for (int32 h = 0; h < height_out_; ++h) {
        const int32 cell = InputCell(k, h);
        if (cell != kNoRow) cells[int64{i} * height_in_ + cell] = h;
      }
      cu::Run(cu::Transpose{weights_.View().ColRange(k * filters_in_, filters_in_),
                            transposed.View().ColRange(i * filters_out_, filters_out_)});
    }
    const MappedRows frames[] = {{out_deriv}};
    Convolution(std::vector<int32>(offsets.Size()), cells)
        .Run({.taps = frames, .weights = transposed, .out = tap_deriv});
  }

  int32 filters_in_ = 0;
  int32 filters_out_ = 0;
  int32 height_in_ = 0;
  int32 height_out_ = 0;
  int32 subsample_ = 1;
  IntPairs offsets_;  ///< (time, height)
  std::vector<int32> required_times_;
  BaseFloat max_memory_mb_ = 200;
  NaturalGradient natural_{.history = 4};

  std::vector<Tap> taps_;
  std::vector<int32> tap_of_offset_;
};

template std::unique_ptr<Component> MakeComponent<TimeHeightConvolutionComponent>();

}  // namespace nnetkit
