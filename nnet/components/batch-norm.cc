// BatchNorm and SpatialBN:  y = (x - mean) / sqrt(variance + epsilon) * gain + bias, per channel.

#include <cmath>

#include "nnet/components/common.h"
#include "nnet/components/measures-input.h"

namespace nnetkit {
namespace {

/// Each channel's mean and variance over `count` values.
struct Moments {
  Moments() = default;
  /// The moments of no values.
  explicit Moments(int32 channels)
      : mean(FilledVector(channels, 0)), variance(FilledVector(channels, 0)) {}

  /// Takes in `other`, as if it had `alpha` times its count, by Chan's formula.
  void Pool(double alpha, const Moments &other) {
    CheckLength("the other component's statistics", other.mean.Size(), mean.Size());
    if (alpha * other.count == 0) return;
    const double other_count = alpha * other.count;
    count += other_count;
    if (count == 0) return;
    const double share = other_count / count;
    cu::Run(cu::MergeMoments{other.mean, other.variance, share, 1 - share, share,
                             share * (1 - share), mean, variance});
  }

  double count = 0;
  CuVector mean;
  CuVector variance;
};

/// A minibatch's moments, with the factors that normalised it.
struct BatchMoments : Moments {
  CuVector scale;
};

/// Makes `moments` those of all processes. Raw sums are safe here, since they are doubles.
void PoolOverPeers(const Peers &peers, Moments &moments) {
  Vector mean = moments.mean.ToHost(), variance = moments.variance.ToHost();
  const size_t n = mean.size();
  std::vector<double> sums(2 * n + 1, moments.count);
  for (size_t c = 0; c < n; ++c) {
    sums[c] *= mean[c];
    sums[n + c] *= variance[c] + double{mean[c]} * mean[c];
  }
  peers.Sum(sums);
  moments.count = sums.back();
  if (moments.count == 0) return;
  for (size_t c = 0; c < n; ++c) {
    const double pooled_mean = sums[c] / moments.count;
    mean[c] = static_cast<BaseFloat>(pooled_mean);
    variance[c] =
        static_cast<BaseFloat>(std::fdim(sums[n + c] / moments.count, pooled_mean * pooled_mean));
  }
  moments.mean = CuVector(mean);
  moments.variance = CuVector(variance);
}

void SumOverPeers(const Peers &peers, CuMatrix &values) {
  Matrix host = ToHost(values);
  const MatrixView view = host.View();
  std::vector<double> sums(view.data, view.data + view.Size());
  peers.Sum(sums);
  for (size_t i = 0; i < sums.size(); ++i) view.data[i] = static_cast<BaseFloat>(sums[i]);
  Upload(host, values);
}

class ChannelNormComponent : public SameDimComponent, public MeasuresInput {
 public:
  void Propagate(const PropagateArgs &args) const final {
    if (!UsesBatch(args.training)) return Normalize(Stored(), ScaleOf(Stored()), args);
    const int32 channels = Layout().channels;
    BatchMoments batch;
    batch.count = static_cast<double>(args.in.Size()) / channels;
    batch.mean = CuVector(channels);
    batch.variance = CuVector(channels);
    cu::Run(cu::ChannelMoments{Layout(), args.in, batch.mean, batch.variance});
    if (args.peers != nullptr) PoolOverPeers(*args.peers, batch);
    batch.scale = ScaleOf(batch);
    Normalize(batch, batch.scale, args);
    Remember(args, std::move(batch));
  }

  void Backprop(const BackpropArgs &args) const final {
    const bool uses_batch = UsesBatch(args.training);
    const Moments &moments = uses_batch ? Recall<BatchMoments>(args.memo) : Stored();
    const cu::NormScaling scaling = Scaling(moments);
    CuMatrix sums(2, Layout().channels, Init::kUndefined);
    const CuVectorView sum = RowOf(sums.View(), 0), dot = RowOf(sums.View(), 1);
    if (uses_batch || !args.gradient.empty()) {
      cu::Run(cu::ChannelSums{Layout(), args.out_deriv, args.in_value, moments.mean, 0, sum, dot});
    }
    if (!args.gradient.empty()) {
      cu::Run(cu::NormGradient{scaling, sum, dot, RowOf(args.gradient[0].value.View()),
                               RowOf(args.gradient[1].value.View())});
    }
    if (args.in_deriv == nullptr) return;

    if (!uses_batch) {
      const CuVector scale = ScaleOf(moments);
      return cu::Run(cu::ChannelAffine{
          .layout = Layout(), .in = args.out_deriv, .scale = scale, .out = *args.in_deriv});
    }
    const CuVector &scale = Recall<BatchMoments>(args.memo).scale;
    if (args.peers != nullptr) SumOverPeers(*args.peers, sums);
    cu::Run(cu::NormDerivTerms{scaling, static_cast<BaseFloat>(moments.count), sum, dot});
    cu::Run(cu::DiffChannelNorm{Layout(), args.in_value, args.out_deriv, moments.mean, scale, dot,
                                sum, *args.in_deriv});
  }

  bool *TestMode() final { return &test_mode_; }

  std::optional<ColumnMap> AsColumnMap() const final {
    const Vector scale = ScaleOf(Stored()).ToHost(), mean = Stored().mean.ToHost();
    Vector offset = bias_.ToHost();
    offset.resize(scale.size());
    for (size_t c = 0; c < mean.size(); ++c) offset[c] = std::fma(-mean[c], scale[c], offset[c]);
    return ColumnMap{PerColumn(Layout(), scale, dim_), PerColumn(Layout(), offset, dim_)};
  }

  ColumnMoments InputMoments() const final {
    return {PerColumn(Layout(), stored_.mean.ToHost(), dim_),
            PerColumn(Layout(), stored_.variance.ToHost(), dim_)};
  }

  void Add(BaseFloat alpha, const Component &other) override {
    SameDimComponent::Add(alpha, other);
    stored_.Pool(alpha, static_cast<const ChannelNormComponent &>(other).stored_);
  }

 protected:
  virtual cu::ChannelLayout Layout() const = 0;

  void CheckStored() const {
    CheckLength("the mean", stored_.mean.Size(), Layout().channels);
    CheckLength("the variance", stored_.variance.Size(), Layout().channels);
  }

  BaseFloat epsilon_ = 0;
  BaseFloat target_rms_ = 1;
  bool test_mode_ = false;
  CuVector gain_;  ///< Empty for ones.
  CuVector bias_;  ///< Empty for zeros.
  Moments stored_;

 private:
  bool UsesBatch(bool training) const { return training && !test_mode_; }

  /// Empty vectors stand for mean 0 and variance 1.
  const Moments &Stored() const {
    static const Moments none;
    return LacksStats() ? none : stored_;
  }

  cu::NormScaling Scaling(const Moments &moments) const {
    return {moments.variance, epsilon_, target_rms_, gain_};
  }

  CuVector ScaleOf(const Moments &moments) const {
    CuVector scale(Layout().channels);
    cu::Run(cu::NormScale{Scaling(moments), scale});
    return scale;
  }

  void Normalize(const Moments &moments, CuConstVectorView scale, const PropagateArgs &args) const {
    cu::Run(cu::ChannelAffine{Layout(), args.in, moments.mean, scale, bias_, args.out});
  }
};

}  // namespace

/// The gain is target-rms and there is no bias. The statistics are those of all it has seen.
/// Config:  dim=512 [block-dim=dim] [epsilon=0.001] [target-rms=1] [test-mode=false]
class BatchNormComponent final : public ComponentImpl<BatchNormComponent, ChannelNormComponent> {
 public:
  static constexpr std::string_view kType = "BatchNormComponent";

  BatchNormComponent() { epsilon_ = 0.001f; }

  uint32 Properties() const override {
    return kIsBatchNorm | kStoresStats | kInPlace | kBackpropNeedsInput;
  }
  bool LacksStats() const override { return stored_.count == 0; }

  void StoreStats(const Memo &memo) override { stored_.Pool(1, Recall<BatchMoments>(&memo)); }

  void ZeroStats() override {
    if (!test_mode_) stored_ = Moments(block_dim_);
  }

  void Scale(BaseFloat alpha) override {
    stored_.count *= alpha;
    if (LacksStats()) stored_ = Moments(block_dim_);
  }

  /// In Kaldi's order, which is not that of the file.
  std::string Info() const override {
    return fmt::format(
        "{}{}, block-dim={}, epsilon={:g}, target-rms={:g}, count={:g}, test-mode={}", kType,
        InfoDims(), block_dim_, epsilon_, target_rms_, stored_.count, test_mode_);
  }

 private:
  void ListFields(Fields &fields) override {
    ListDim(fields);
    fields.Optional("block-dim", "<BlockDim>", &block_dim_, kPositiveOrAutomatic);
    fields.Optional("epsilon", "<Epsilon>", &epsilon_, kPositive);
    fields.Optional("target-rms", "<TargetRms>", &target_rms_, kPositive);
    fields.Optional("test-mode", "<TestMode>", &test_mode_);
    fields.Required("", "<Count>", &stored_.count);
    fields.Array("<StatsMean>", &stored_.mean);
    fields.Array("<StatsVar>", &stored_.variance);
  }

  void Initialize(ConfigLine &, RandomEngine &) override {
    SettleBlockDim();
    CheckSize(2, block_dim_);
    stored_ = Moments(block_dim_);
  }

  void Finish() override {
    SettleBlockDim();
    CheckStored();
    if (LacksStats()) stored_ = Moments(block_dim_);
  }

  void SettleBlockDim() {
    if (block_dim_ == kAutomatic) block_dim_ = dim_;
    CheckDivides("block-dim", block_dim_, "dim", dim_);
  }

  cu::ChannelLayout Layout() const override { return {block_dim_}; }

  int32 block_dim_ = kAutomatic;
};

/// The gain ("scale") and bias are trained, and the statistics are running averages. Their count
/// is only their weight in Scale and Add, and starts at 1.
/// Config:  channels=64 [spatial-dim=1] [order=NCHW|NHWC] [epsilon=1e-5] [momentum=0.9]
///          [test-mode=false] [matrix=FILE]
class SpatialBNComponent final : public ComponentImpl<SpatialBNComponent, ChannelNormComponent> {
 public:
  static constexpr std::string_view kType = "SpatialBNComponent";

  SpatialBNComponent() {
    epsilon_ = 1e-5f;
    stored_.count = 1;
  }

  uint32 Properties() const override {
    return kUpdatable | kStoresStats | kInPlace | kBackpropNeedsInput;
  }

  void StoreStats(const Memo &memo) override {
    const auto &batch = Recall<BatchMoments>(&memo);
    if (!since_zeroed_) return Blend(momentum_, batch);
    since_zeroed_->Pool(1, batch);
    Blend(0, *since_zeroed_);
  }

  /// Until an option is next set, the running values are the plain moments of all that follows.
  void ZeroStats() override {
    if (test_mode_) return;
    since_zeroed_ = Moments(channels_);
    ResetRunningValues();
  }

  void Scale(BaseFloat alpha) override {
    ChannelNormComponent::Scale(alpha);
    stored_.count *= alpha;
  }

 private:
  enum class Order { kChannelsFirst, kChannelsLast };
  static constexpr std::string_view kOrders[] = {"NCHW", "NHWC"};

  void ListFields(Fields &fields) override {
    ListUpdateOptions(fields);
    fields.Required("channels", "<Channels>", &channels_, kPositive);
    fields.Optional("spatial-dim", "<SpatialDim>", &spatial_dim_, kPositive);
    fields.Choice("order", "<Order>", &order_, kOrders);
    fields.Optional("epsilon", "<Epsilon>", &epsilon_, kPositive);
    fields.Optional("momentum", "<Momentum>", &momentum_, kProportion);
    fields.Optional("test-mode", "<TestMode>", &test_mode_);
    fields.Parameter("scale", "<Scale>", &gain_);
    fields.Parameter("bias", "<Bias>", &bias_);
    fields.Array("<RunningMean>", &stored_.mean);
    fields.Array("<RunningVar>", &stored_.variance);
  }

  void Initialize(ConfigLine &line, RandomEngine &) override {
    CheckSize(4, channels_);
    if (const std::optional<Matrix> file = GetMatrixFile(line, "matrix")) {
      CheckShape("matrix", *file, 4, channels_);
      gain_ = CuVector(file->Row(0));
      bias_ = CuVector(file->Row(1));
      stored_.mean = CuVector(file->Row(2));
      stored_.variance = CuVector(file->Row(3));
    } else {
      gain_ = FilledVector(channels_, 1);
      bias_ = FilledVector(channels_, 0);
      ResetRunningValues();
    }
  }

  void Finish() override {
    since_zeroed_.reset();
    dim_ = CheckedDim("channels times spatial-dim", {channels_, spatial_dim_});
    CheckLength("the scale", gain_.Size(), channels_);
    CheckLength("the bias", bias_.Size(), channels_);
    CheckStored();
    for (const BaseFloat variance : stored_.variance.ToHost()) {
      if (variance < 0) Fail("the running variance has the negative value {}", variance);
    }
  }

  cu::ChannelLayout Layout() const override {
    return {channels_, order_ == Order::kChannelsFirst ? spatial_dim_ : 1};
  }

  void ResetRunningValues() {
    stored_.mean = FilledVector(channels_, 0);
    stored_.variance = FilledVector(channels_, 1);
  }

  /// running = kept * running + (1 - kept) * fresh, with the unbiased variance, where there is one.
  void Blend(double kept, const Moments &fresh) {
    if (fresh.count == 0) return;
    const bool has_variance = fresh.count > 1;
    cu::Run(cu::MergeMoments{
        .other_mean = fresh.mean,
        .other_variance = fresh.variance,
        .share = 1 - kept,
        .own_weight = has_variance ? kept : 1,
        .other_weight = has_variance ? (1 - kept) * fresh.count / (fresh.count - 1) : 0,
        .mean = stored_.mean,
        .variance = stored_.variance});
  }

  int32 channels_ = 0;
  int32 spatial_dim_ = 1;
  Order order_ = Order::kChannelsFirst;
  BaseFloat momentum_ = 0.9f;
  std::optional<Moments> since_zeroed_;
};

template std::unique_ptr<Component> MakeComponent<BatchNormComponent>();
template std::unique_ptr<Component> MakeComponent<SpatialBNComponent>();

}  // namespace nnetkit
