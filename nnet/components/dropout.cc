// Components that multiply by a random mask in training. A mask is a function of the sequence's
// seed, the time and the column, so Backprop draws it again and batching cannot change it.

#include <algorithm>
#include <cmath>

#include "nnet/components/common.h"

namespace nnetkit {
namespace {

/// The random streams of a call's rows. Neighbouring rows that share one are listed once.
struct MaskKeys {
  /// The mask changes every `period` frames, or never if that is 0.
  MaskKeys(const Rows &rows, int32 period) {
    key_of_row.reserve(rows.frames.size());
    for (const Frame &frame : rows.frames) {
      const int32 block = period == 0 ? 0 : FloorDivide(frame.t, period);
      const uint64 key = cu::RandomBits(rows.seeds[frame.sequence], block);
      if (keys.empty() || keys.back() != key) keys.push_back(key);
      key_of_row.push_back(NumKeys() - 1);
    }
  }

  int32 NumKeys() const { return static_cast<int32>(keys.size()); }

  CuMatrix Draw(const cu::MaskOptions &options, int32 period, int32 cols) const {
    CuMatrix mask(NumKeys(), cols, Init::kUndefined);
    cu::Run(cu::DrawMask{options, CuArray<uint64>(keys), period, mask});
    return mask;
  }

  /// From a row for each key, a row for each row of the call.
  CuMatrix Spread(CuMatrix mask) const {
    if (keys.size() == key_of_row.size()) return mask;
    CuMatrix spread(static_cast<int32>(key_of_row.size()), mask.NumCols(), Init::kUndefined);
    cu::Run(cu::CopyRows{.in = {mask, CuArray<int32>(key_of_row)}, .out = spread});
    return spread;
  }

  std::vector<uint64> keys;
  std::vector<int32> key_of_row;
};

class MaskingComponent : public SameDimComponent {
 public:
  uint32 Properties() const final { return kInPlace; }
  std::optional<ColumnMap> AsColumnMap() const final { return UniformColumnMap(dim_, TestScale()); }

  void Propagate(const PropagateArgs &args) const final {
    Apply(args.training, args.rows, args.in, args.out);
  }

  void Backprop(const BackpropArgs &args) const final {
    if (args.in_deriv != nullptr) Apply(args.training, args.rows, args.out_deriv, *args.in_deriv);
  }

  bool *TestMode() final { return &test_mode_; }
  BaseFloat *DropoutProportion() override { return &proportion_; }

 protected:
  /// As wide as the input, or one column.
  virtual CuMatrix Mask(const Rows &rows) const = 0;
  virtual bool MasksNothing() const { return proportion_ == 0; }
  virtual BaseFloat TestScale() const { return 1; }

  BaseFloat proportion_ = 0.5f;
  bool test_mode_ = false;

 private:
  void Apply(bool training, const Rows &rows, CuConstView from, CuView to) const {
    if (!training || test_mode_ || MasksNothing()) return CopyScaled(TestScale(), from, to);
    cu::Run(cu::Multiply{.a = from, .b = Mask(rows), .out = to});
  }
};

}  // namespace

/// Zeroes a proportion p of the values, or of the frames. Outside training it multiplies by 1 - p.
/// Config:  dim=512 dropout-proportion=0.1 [dropout-per-frame=false] [test-mode=false]
class DropoutComponent final : public ComponentImpl<DropoutComponent, MaskingComponent> {
 public:
  static constexpr std::string_view kType = "DropoutComponent";

 private:
  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Required("dropout-proportion", "<DropoutProportion>", &proportion_, kProportion);
    fields.Optional("dropout-per-frame", "<DropoutPerFrame>", &per_frame_);
    fields.Optional("test-mode", "<TestMode>", &test_mode_);
  }

  BaseFloat TestScale() const override { return 1 - proportion_; }

  CuMatrix Mask(const Rows &rows) const override {
    const MaskKeys keys(rows, 1);
    return keys.Spread(keys.Draw({proportion_}, dim_, per_frame_ ? 1 : dim_));
  }

  bool per_frame_ = false;
};

/// A mask with mean 1, shared by the blocks of a row and by `time-period` frames (0: by all).
/// Config:  dim=512 [block-dim=dim] [time-period=0] [dropout-proportion=0.5] [continuous=false]
///          [specaugment-max-proportion=0] [specaugment-max-regions=1] [test-mode=false]
class GeneralDropoutComponent final
    : public ComponentImpl<GeneralDropoutComponent, MaskingComponent> {
 public:
  static constexpr std::string_view kType = "GeneralDropoutComponent";

 private:
  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Optional("block-dim", "<BlockDim>", &block_dim_, kPositive);
    fields.Optional("time-period", "<TimePeriod>", &time_period_, kTimeSpan);
    fields.Optional("dropout-proportion", "<DropoutProportion>", &proportion_, kProportion);
    fields.UnlessUsual("specaugment-max-proportion", "<SpecAugmentMaxProportion>", &max_zeroed_, 0,
                       kProportion);
    fields.UnlessUsual("specaugment-max-regions", "<SpecAugmentMaxRegions>", &max_regions_, 1,
                       kPositive);
    fields.Flag("test-mode", "<TestMode>", &test_mode_);
    fields.Flag("continuous", "<Continuous>", &continuous_);
  }

  void Finish() override {
    if (block_dim_ == kAutomatic) block_dim_ = dim_;
    CheckDivides("block-dim", block_dim_, "dim", dim_);
    if (max_zeroed_ == 0) max_regions_ = 1;  // Kaldi cannot read the one without the other.
    if (max_zeroed_ > 0 && continuous_)
      Fail("specaugment-max-proportion rules out continuous=true");
  }

  bool MasksNothing() const override { return proportion_ == 0 && max_zeroed_ == 0; }

  CuMatrix Mask(const Rows &rows) const override {
    const MaskKeys keys(rows, time_period_);
    if (max_zeroed_ > 0) return keys.Spread(BandMask(keys));
    const BaseFloat kept = proportion_ < 1 ? 1 / (1 - proportion_) : 0;
    return keys.Spread(keys.Draw({proportion_, kept, continuous_}, block_dim_, dim_));
  }

  /// SpecAugment: a random number of columns, in bands that may wrap round, are zero.
  CuMatrix BandMask(const MaskKeys &keys) const {
    Matrix mask(keys.NumKeys(), dim_, Init::kUndefined);
    for (int32 r = 0; r < keys.NumKeys(); ++r) {
      const auto below = [key = keys.keys[r], counter = int64{0}](int64 limit) mutable {
        return static_cast<int64>(cu::RandomBits(key, counter++) % limit);
      };
      DrawBands(below, mask.Row(r));
    }
    return CuMatrix(mask.View());
  }

  template <class RandomBelow>
  void DrawBands(RandomBelow below, VectorView row) const {
    std::fill(row.begin(), row.end(), 1);
    const int64 zeroed = below(std::llround(double{max_zeroed_} * block_dim_) + 1);
    const int64 bands = std::min(zeroed, 1 + below(max_regions_));
    for (int64 band = 0; band < bands; ++band) {
      const int64 start = below(block_dim_);
      for (int64 i = 0; i < (zeroed + band) / bands; ++i) row[(start + i) % block_dim_] = 0;
    }
    for (int32 c = block_dim_; c < dim_; ++c) row[c] = row[c - block_dim_];
  }

  int32 block_dim_ = kAutomatic;
  int32 time_period_ = 0;
  BaseFloat max_zeroed_ = 0;
  int32 max_regions_ = 1;
  bool continuous_ = false;
};

/// Zeroes runs of frames. Config:  dim=40 [zeroed-proportion=0.25] [time-mask-max-frames=10]
class SpecAugmentTimeMaskComponent final
    : public ComponentImpl<SpecAugmentTimeMaskComponent, MaskingComponent> {
 public:
  static constexpr std::string_view kType = "SpecAugmentTimeMaskComponent";

  SpecAugmentTimeMaskComponent() { proportion_ = 0.25f; }
  BaseFloat *DropoutProportion() override { return nullptr; }

 private:
  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Optional("zeroed-proportion", "<ZeroedProportion>", &proportion_, kProportion);
    fields.Optional("time-mask-max-frames", "<TimeMaskMaxFrames>", &max_frames_, kTimePeriod);
    fields.Flag("test-mode", "<TestMode>", &test_mode_);
  }

  // Runs start as a Poisson process, with lengths uniform in [1, max_frames], at the rate that
  // leaves a frame uncovered with probability 1 - proportion.
  CuMatrix Mask(const Rows &rows) const override {
    const double n = max_frames_, rate = -2 * std::log1p(-double{proportion_}) / (n + 1);
    std::vector<double> reaches(max_frames_);  // The chance of a run from j frames ago to now.
    for (int32 j = 0; j < max_frames_; ++j) reaches[j] = -std::expm1(-rate * (n - j) / n);

    Matrix mask(static_cast<int32>(rows.frames.size()), 1, Init::kUndefined);
    for (int32 r = 0; r < mask.NumRows(); ++r) {
      const auto [sequence, t] = rows.frames[r];
      bool covered = false;
      for (int32 j = 0; j < max_frames_ && !covered; ++j) {
        covered = cu::RandomUniform(rows.seeds[sequence], int64{t} - j) < reaches[j];
      }
      mask(r, 0) = covered ? 0 : 1;
    }
    return CuMatrix(mask.View());
  }

  int32 max_frames_ = 10;
};

/// Has no input, and gives a mask; outside training, the mask's mean.
/// Config:  output-dim=3 [dropout-proportion=0.5] [continuous=false] [test-mode=false]
class DropoutMaskComponent final : public ComponentImpl<DropoutMaskComponent, SameDimComponent> {
 public:
  static constexpr std::string_view kType = "DropoutMaskComponent";

  uint32 Properties() const override { return kNeedsNoInput; }
  bool *TestMode() override { return &test_mode_; }
  BaseFloat *DropoutProportion() override { return &proportion_; }

  void Propagate(const PropagateArgs &args) const override {
    if (!args.training || test_mode_) {
      return cu::Run(cu::Fill{continuous_ ? 1 : 1 - proportion_, args.out});
    }
    // With two or three columns it masks an LSTM's gates, and spares the input or the forget gate.
    const bool paired = !continuous_ && (dim_ == 2 || dim_ == 3);
    const MaskKeys keys(args.rows, 1);
    CopyScaled(1, keys.Spread(keys.Draw({proportion_, 1, continuous_, paired}, dim_, dim_)),
               args.out);
  }

  void Backprop(const BackpropArgs &) const override {}

 private:
  void ListFields(Fields &fields) override {
    fields.Required("output-dim", "<OutputDim>", &dim_, kPositive);
    fields.Optional("dropout-proportion", "<DropoutProportion>", &proportion_, kProportion);
    fields.Optional("test-mode", "<TestMode>", &test_mode_);
    fields.Flag("continuous", "<Continuous>", &continuous_);
  }

  std::string InfoDims() const override { return fmt::format(", output-dim={}", dim_); }

  BaseFloat proportion_ = 0.5f;
  bool test_mode_ = false;
  bool continuous_ = false;
};

template std::unique_ptr<Component> MakeComponent<DropoutComponent>();
template std::unique_ptr<Component> MakeComponent<GeneralDropoutComponent>();
template std::unique_ptr<Component> MakeComponent<SpecAugmentTimeMaskComponent>();
template std::unique_ptr<Component> MakeComponent<DropoutMaskComponent>();

}  // namespace nnetkit
