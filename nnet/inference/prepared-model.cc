#include "nnet/prepared-model.h"

#include "matrix/error.h"
#include "matrix/in-order.h"
#include "matrix/io/input.h"
#include "nnet/inference/frame-outputs.h"
#include "nnet/inference/stream-state.h"
#include "nnet/inference/xvectors.h"
#include "nnet/model/edits.h"

namespace nnetkit {
namespace {

std::shared_ptr<const Engine> Prepare(const ComputeOptions &options, const auto &read) {
  const Device device =
      OpenDevice({options.use_gpu, options.gpu_index, options.precision, options.num_threads});
  const DeviceScope scope(device);
  return Guarded([&] { return std::make_shared<Engine>(read(), options); });
}

/// Runs `work` on `count` things of a `kind`. If there are several, an error says which is at
/// fault.
auto NamingTheCulprit(std::string_view kind, size_t count, const auto &work) {
  try {
    return Guarded(work);
  } catch (const SequenceError &error) {
    if (count == 1) throw;
    Fail("{} {}: {}", kind, error.Sequence(), error.what());
  }
}

std::vector<Utterance> Utterances(std::span<const ConstMatrixView> features,
                                  std::span<const ConstMatrixView> ivectors) {
  if (!ivectors.empty() && ivectors.size() != features.size())
    Fail("there are i-vectors for {} utterances, and features for {}", ivectors.size(),
         features.size());
  std::vector<Utterance> utterances(features.size());
  for (size_t u = 0; u < features.size(); ++u)
    utterances[u] = {features[u], ivectors.empty() ? ConstMatrixView() : ivectors[u]};
  return utterances;
}

/// Calls work(first, some) on runs of utterances that make a minibatch each, on the engine's
/// threads.
void InBatches(const Engine &engine, std::span<const Utterance> utterances, const auto &work) {
  const DeviceScope scope(engine.GetDevice());
  int32 end = 0;
  RunInOrder(std::min(ConcurrentBatches(), static_cast<int32>(utterances.size())), [&]() -> Job {
    const int32 first = end;
    for (int64 frames = 0; end < std::ssize(utterances) && frames < engine.BatchFrames();)
      frames += utterances[end++].features.rows;
    if (first == end) return nullptr;
    return [&, first, some = utterances.subspan(first, end - first)]() -> Delivery {
      try {
        work(first, some);
      } catch (const SequenceError &error) {
        throw SequenceError(first + error.Sequence(), error.what());
      }
      return [] {};
    };
  });
}

}  // namespace

void InitModel(const std::string &config_rxfilename, const std::string &model_wxfilename,
               int32 seed) {
  Guarded([&] {
    Nnet nnet;
    ApplyConfigFile(config_rxfilename, seed, nnet);
    WriteNnet(nnet, model_wxfilename, true);
  });
}

PreparedModel::PreparedModel(const std::string &rxfilename, const ComputeOptions &options)
    : engine_(Prepare(options, [&] { return ReadModel(rxfilename, ModelUse::kEngine); })) {}

PreparedModel PreparedModel::FromBytes(std::string_view bytes, const ComputeOptions &options) {
  PreparedModel model;
  model.engine_ = Prepare(options, [&] {
    Input input = Input::FromBytes(std::string(bytes));
    return InContext("the model in memory", [&] { return ReadModel(input, ModelUse::kEngine); });
  });
  return model;
}

int32 PreparedModel::InputDim() const { return engine_->InputDim(); }
int32 PreparedModel::IvectorDim() const { return engine_->IvectorDim(); }
int32 PreparedModel::OutputDim() const { return engine_->GetGraph().Output().dim; }

int32 PreparedModel::LeftContext() const { return engine_->GetGraph().ContextOf(kInputAxis).left; }
int32 PreparedModel::RightContext() const {
  return engine_->GetGraph().ContextOf(kInputAxis).right;
}

Matrix PreparedModel::Compute(ConstMatrixView features, ConstMatrixView ivectors) const {
  const Utterance utterance = {features, ivectors};
  return Guarded([&] { return ComputeFrameOutputs(*engine_, {&utterance, 1}).TakeAll(); });
}

std::vector<Matrix> PreparedModel::ComputeBatch(std::span<const ConstMatrixView> features,
                                                std::span<const ConstMatrixView> ivectors) const {
  return NamingTheCulprit("utterance", features.size(), [&] {
    std::vector<Matrix> outputs(features.size());
    InBatches(
        *engine_, Utterances(features, ivectors), [&](int32 u, std::span<const Utterance> some) {
          const HostRows rows = ComputeFrameOutputs(*engine_, some);
          for (int32 row = 0; const Utterance &utterance : some) {
            const int32 count = NumOutputRows(*engine_, utterance.features.rows);
            outputs[u++] = Matrix(rows.View().RowRange(std::exchange(row, row + count), count));
          }
        });
    return outputs;
  });
}

Matrix PreparedModel::Embed(std::span<const ConstMatrixView> features,
                            const XvectorOptions &options) const {
  return NamingTheCulprit("utterance", features.size(), [&] {
    const XvectorExtractor extractor(*engine_, options);
    Matrix xvectors(static_cast<int32>(features.size()), OutputDim(), Init::kUndefined);
    InBatches(*engine_, Utterances(features, {}),
              [&](int32 first, std::span<const Utterance> some) {
                const Matrix rows = extractor.Compute(some);
                CopyMatrix(rows, xvectors.View().RowRange(first, rows.NumRows()));
              });
    return xvectors;
  });
}

Stream::Stream(const PreparedModel &model, ConstVectorView ivector)
    : state_(Guarded([&] { return std::make_unique<StreamState>(model.engine_, ivector); })) {}
Stream::Stream(Stream &&other) noexcept = default;
Stream &Stream::operator=(Stream &&other) noexcept = default;
Stream::~Stream() = default;

Matrix Stream::Accept(ConstMatrixView frames) {
  return std::move(AcceptAll(std::array{Piece{this, frames}})[0]);
}
Matrix Stream::Finish() { return std::move(AcceptAll(std::array{Piece{this, {}, true}})[0]); }

void Stream::SetIvector(ConstVectorView ivector) {
  if (state_ == nullptr) Fail("the stream has been moved away");
  state_->SetIvector(ivector);
}

std::vector<Matrix> Stream::AcceptAll(std::span<const Piece> pieces) {
  return NamingTheCulprit("stream", pieces.size(), [&] {
    std::vector<StreamState::Arrival> arrivals;
    for (const auto &[stream, frames, ends] : pieces) {
      if (stream == nullptr || stream->state_ == nullptr)
        throw SequenceError(static_cast<int32>(arrivals.size()),
                            "the stream is null, or has been moved away");
      arrivals.push_back({stream->state_.get(), frames, ends});
    }
    return StreamState::Advance(arrivals);
  });
}

}  // namespace nnetkit
