// RestrictedAttentionComponent: self-attention over a window of frames.

#include <algorithm>
#include <cmath>

#include "matrix/io/raw-bytes.h"
#include "matrix/io/token-stream.h"
#include "nnet/components/common.h"

namespace nnetkit {
namespace {

/// A vector or matrix of sums that Kaldi keeps in double precision, and that has no effect.
class DoubleSums {
 public:
  explicit DoubleSums(bool is_matrix) : is_matrix_(is_matrix) {}

  void List(Fields &fields, std::string_view token) {
    fields.Marker(token);
    if (TokenReader *reader = fields.Reader()) InContext(token, [&] { Read(*reader); });
    if (TokenWriter *writer = fields.Writer()) Write(*writer);
  }

  void Scale(double alpha) {
    for (double &sum : sums_) sum *= alpha;
  }

  void Add(double alpha, const DoubleSums &other) {
    if (other.sums_.empty()) return;
    if (sums_.empty()) rows_ = other.rows_;
    if (sums_.empty()) sums_.resize(other.sums_.size());
    CheckLength("the other component's statistics", std::ssize(other.sums_), std::ssize(sums_));
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += alpha * other.sums_[i];
  }

 private:
  const char *Mark() const { return is_matrix_ ? "DM" : "DV"; }

  void Read(TokenReader &reader) {
    if (reader.Binary() && reader.Bytes().Peek() == 'D') {
      int32 cols = 0;
      rows_ = 1;
      reader.Expect(Mark());
      if (is_matrix_) reader.Read(rows_);
      reader.Read(cols);
      CheckBounds("a size", std::min(rows_, cols), kNonNegative);
      sums_ = ReadRawArray<double>(reader.Bytes(), int64{rows_} * cols);
    } else if (is_matrix_) {
      Matrix values;
      reader.Read(values);
      rows_ = values.NumRows();
      sums_.assign(values.View().data, values.View().data + values.View().Size());
    } else {
      Vector values;
      reader.Read(values);
      rows_ = 1;
      sums_.assign(values.begin(), values.end());
    }
  }

  void Write(TokenWriter &writer) const {
    const int32 rows = sums_.empty() ? 0 : rows_;
    const auto cols = static_cast<int32>(sums_.size() / std::max(rows, 1));
    if (writer.Binary()) {
      writer.WriteToken(Mark());
      if (is_matrix_) writer.Write(rows);
      writer.Write(cols);
      return WriteRaw(writer.Bytes(), sums_.data(), sums_.size());
    }
    const Vector values(sums_.begin(), sums_.end());
    is_matrix_ ? writer.Write(ConstMatrixView{values.data(), rows, cols, cols})
               : writer.Write(values);
  }

  bool is_matrix_;
  int32 rows_ = 0;
  std::vector<double> sums_;
};

}  // namespace

/// Self-attention over the n frames t + j * time-stride, for j from -num-left-inputs to
/// num-right-inputs. Each head's input is (key, value, query, n scores), and its output is
///   sum_j w_j value_j,  then perhaps w,  where w = softmax(key-scale * query . key_j + score_j).
/// Config:  key-dim=40 value-dim=60 num-left-inputs=5 num-right-inputs=2 [num-heads=1]
///          [num-left-inputs-required=all] [num-right-inputs-required=all] [output-context=true]
///          [time-stride=1] [key-scale=1/sqrt(key-dim)]
class RestrictedAttentionComponent final : public ComponentImpl<RestrictedAttentionComponent> {
 public:
  static constexpr std::string_view kType = "RestrictedAttentionComponent";

  int32 InputDim() const override { return heads_ * HeadInputDim(); }
  int32 OutputDim() const override { return heads_ * HeadOutputDim(); }
  uint32 Properties() const override { return kBackpropNeedsInput; }

  std::vector<Tap> Taps() const override {
    std::vector<Tap> taps;
    for (int32 j = -left_; j <= right_; ++j) {
      taps.push_back({j * stride_, j >= -left_required_ && j <= right_required_});
    }
    return taps;
  }

  void Propagate(const PropagateArgs &args) const override {
    CuMatrix all_weights(args.in.rows, heads_ * Context(), Init::kUndefined);
    for (int32 head = 0; head < heads_; ++head) {
      const CuView weights = all_weights.View().ColRange(head * Context(), Context());
      const auto here = PartsOf(args.in, head, left_);
      CopyScaled(1, here.scores, weights);
      for (int32 j = 0; j < Context(); ++j) {
        cu::Run(cu::RowDots{key_scale_, here.query, PartsOf(args.in, head, j).key, 1,
                            weights.ColRange(j, 1)});
      }
      cu::Run(cu::Softmax{.in = weights, .out = weights});
      for (int32 j = 0; j < Context(); ++j) {
        cu::Run(cu::Multiply{PartsOf(args.in, head, j).value, weights.ColRange(j, 1),
                             j == 0 ? 0.0f : 1.0f, OutputValue(args.out, head)});
      }
      if (output_context_) CopyScaled(1, weights, OutputWeights(args.out, head));
    }
    Remember(args, std::move(all_weights));
  }

  void Backprop(const BackpropArgs &args) const override {
    if (args.in_deriv == nullptr) return;
    cu::Run(cu::Fill{.out = *args.in_deriv});
    for (int32 head = 0; head < heads_; ++head) {
      BackpropHead(args, head,
                   Recall<CuMatrix>(args.memo).View().ColRange(head * Context(), Context()));
    }
  }

  void Scale(BaseFloat alpha) override {
    ComponentBase::Scale(alpha);
    entropy_.Scale(alpha);
    posteriors_.Scale(alpha);
  }

  void Add(BaseFloat alpha, const Component &other) override {
    ComponentBase::Add(alpha, other);
    const auto &same = static_cast<const RestrictedAttentionComponent &>(other);
    entropy_.Add(alpha, same.entropy_);
    posteriors_.Add(alpha, same.posteriors_);
  }

 private:
  template <class AnyView>
  struct Parts {
    AnyView key, value, query, scores;
  };

  void ListFields(Fields &fields) override {
    fields.Optional("num-heads", "<NumHeads>", &heads_, kPositive);
    fields.Required("key-dim", "<KeyDim>", &key_dim_, kPositive);
    fields.Required("value-dim", "<ValueDim>", &value_dim_, kPositive);
    fields.Required("num-left-inputs", "<NumLeftInputs>", &left_, kTimeSpan);
    fields.Required("num-right-inputs", "<NumRightInputs>", &right_, kTimeSpan);
    fields.Optional("time-stride", "<TimeStride>", &stride_, kTimePeriod);
    fields.Optional("num-left-inputs-required", "<NumLeftInputsRequired>", &left_required_);
    fields.Optional("num-right-inputs-required", "<NumRightInputsRequired>", &right_required_);
    fields.Optional("output-context", "<OutputContext>", &output_context_);
    fields.Optional("key-scale", "<KeyScale>", &key_scale_);
    fields.Sum("<StatsCount>", &stats_count_);
    entropy_.List(fields, "<EntropyStats>");
    posteriors_.List(fields, "<PosteriorStats>");
  }

  void Finish() override {
    if (left_required_ < 0) left_required_ = left_;
    if (right_required_ < 0) right_required_ = right_;
    if (key_scale_ < 0) key_scale_ = static_cast<BaseFloat>(1 / std::sqrt(key_dim_));
    if (Context() == 1) Fail("num-left-inputs and num-right-inputs are both 0");
    if (left_required_ > left_ || right_required_ > right_)
      Fail("more inputs are required than there are");
    CheckBounds("the farthest time offset", static_cast<double>(std::max(left_, right_)) * stride_,
                kTimeSpan);
    CheckedDim("the width of the spliced input",
               {Context(), heads_, int64{2} * key_dim_ + value_dim_ + Context()});
  }

  void BackpropHead(const BackpropArgs &args, int32 head, CuConstView weights) const {
    const CuConstView value_deriv = OutputValue(args.out_deriv, head);
    const auto here = PartsOf(args.in_value, head, left_);
    const auto here_deriv = PartsOf(*args.in_deriv, head, left_);
    if (output_context_) CopyScaled(1, OutputWeights(args.out_deriv, head), here_deriv.scores);
    for (int32 j = 0; j < Context(); ++j) {
      cu::Run(cu::RowDots{1, value_deriv, PartsOf(args.in_value, head, j).value, 1,
                          here_deriv.scores.ColRange(j, 1)});
      cu::Run(cu::Multiply{value_deriv, weights.ColRange(j, 1), 0,
                           PartsOf(*args.in_deriv, head, j).value});
    }
    cu::Run(cu::DiffSoftmax{false, weights, here_deriv.scores, here_deriv.scores});

    CuMatrix dots_deriv(weights.rows, Context(), Init::kUndefined);
    CopyScaled(key_scale_, here_deriv.scores, dots_deriv);
    for (int32 j = 0; j < Context(); ++j) {
      const CuConstView dot_deriv = dots_deriv.View().ColRange(j, 1);
      cu::Run(cu::Multiply{here.query, dot_deriv, 0, PartsOf(*args.in_deriv, head, j).key});
      cu::Run(cu::Multiply{PartsOf(args.in_value, head, j).key, dot_deriv, 1, here_deriv.query});
    }
  }

  int32 Context() const { return left_ + 1 + right_; }
  int32 HeadInputDim() const { return 2 * key_dim_ + value_dim_ + Context(); }
  int32 HeadOutputDim() const { return value_dim_ + (output_context_ ? Context() : 0); }

  /// One head's columns in tap j of the spliced input.
  template <class AnyView>
  Parts<AnyView> PartsOf(AnyView in, int32 head, int32 j) const {
    const int32 key = j * InputDim() + head * HeadInputDim(), value = key + key_dim_;
    const int32 query = value + value_dim_;
    return {in.ColRange(key, key_dim_), in.ColRange(value, value_dim_),
            in.ColRange(query, key_dim_), in.ColRange(query + key_dim_, Context())};
  }
  template <class AnyView>
  AnyView OutputValue(AnyView out, int32 head) const {
    return out.ColRange(head * HeadOutputDim(), value_dim_);
  }
  template <class AnyView>
  AnyView OutputWeights(AnyView out, int32 head) const {
    return out.ColRange(head * HeadOutputDim() + value_dim_, Context());
  }

  int32 heads_ = 1;
  int32 key_dim_ = 0;
  int32 value_dim_ = 0;
  int32 left_ = 0;
  int32 right_ = 0;
  int32 stride_ = 1;
  int32 left_required_ = kAutomatic;
  int32 right_required_ = kAutomatic;
  bool output_context_ = true;
  BaseFloat key_scale_ = kAutomatic;
  double stats_count_ = 0;
  DoubleSums entropy_{false};
  DoubleSums posteriors_{true};
};

template std::unique_ptr<Component> MakeComponent<RestrictedAttentionComponent>();

}  // namespace nnetkit
