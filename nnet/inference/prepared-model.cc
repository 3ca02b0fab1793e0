// The public PreparedModel and Stream, over Engine and StreamState.

#include "nnet/prepared-model.h"

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "nnet/compute/batcher.h"
#include "nnet/inference/frame-outputs.h"
#include "nnet/inference/stream-state.h"
#include "nnet/inference/xvectors.h"
#include "nnet/xconfig/xconfig.h"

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

std::vector<UtteranceView> Utterances(std::span<const ConstMatrixView> features,
                                      std::span<const ConstMatrixView> ivectors) {
  if (!ivectors.empty() && ivectors.size() != features.size())
    Fail("there are i-vectors for {} utterances, and features for {}", ivectors.size(),
         features.size());
  std::vector<UtteranceView> utterances(features.size());
  for (size_t u = 0; u < features.size(); ++u)
    utterances[u] = {features[u], ivectors.empty() ? ConstMatrixView() : ivectors[u]};
  return utterances;
}

/// Calls work(first, some) on each batch of the utterances, on the engine's threads. Of several
/// errors, that of the earliest batch is thrown.
void InBatches(const Engine &engine, std::span<const UtteranceView> utterances, const auto &work) {
  const DeviceScope scope(engine.GetDevice());
  const std::vector<IndexRange> batches =
      CutBatches(utterances, engine.BatchFrames(),
                 [](const auto &utterance) { return utterance.features.rows; });
  std::vector<std::optional<SequenceError>> errors(batches.size());
  std::atomic<size_t> next = 0;
  ParallelFor(std::min<int64>(ConcurrentBatches(), std::ssize(batches)), [&](int64 /*worker*/) {
    for (size_t b = next++; b < batches.size(); b = next++) {
      try {
        work(batches[b].begin, utterances.subspan(batches[b].begin, batches[b].Size()));
      } catch (const SequenceError &error) {
        errors[b].emplace(batches[b].begin + error.Sequence(), error.what());
        next = batches.size();
      }
    }
  });
  for (const std::optional<SequenceError> &error : errors) {
    if (error) throw SequenceError(*error);
  }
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
  return PreparedModel(Prepare(options, [&] {
    Input input = Input::FromBytes(std::string(bytes));
    return InContext("the model in memory", [&] { return ReadModel(input, ModelUse::kEngine); });
  }));
}

PreparedModel PreparedModel::FromModel(Model model, const ComputeOptions &options) {
  return PreparedModel(Prepare(options, [&] { return std::move(model); }));
}

std::string PreparedModel::DescribeSteps() const { return ToString(engine_->GetGraph()); }

int32 PreparedModel::InputDim() const { return engine_->InputDim(); }
int32 PreparedModel::IvectorDim() const { return engine_->IvectorDim(); }
int32 PreparedModel::OutputDim() const { return engine_->GetGraph().Output().dim; }

int32 PreparedModel::LeftContext() const { return engine_->GetGraph().ContextOf(kInputAxis).left; }
int32 PreparedModel::RightContext() const {
  return engine_->GetGraph().ContextOf(kInputAxis).right;
}

Matrix PreparedModel::Compute(ConstMatrixView features, ConstMatrixView ivectors) const {
  const UtteranceView utterance = {features, ivectors};
  return Guarded([&] { return ComputeFrameOutputs(*engine_, {&utterance, 1}).TakeAll(); });
}

std::vector<Matrix> PreparedModel::ComputeBatch(std::span<const ConstMatrixView> features,
                                                std::span<const ConstMatrixView> ivectors) const {
  return NamingTheCulprit("utterance", features.size(), [&] {
    std::vector<Matrix> outputs(features.size());
    InBatches(*engine_, Utterances(features, ivectors),
              [&](int32 u, std::span<const UtteranceView> some) {
                const HostRows rows = ComputeFrameOutputs(*engine_, some);
                for (int32 row = 0; const UtteranceView &utterance : some) {
                  const int32 count = NumOutputRows(*engine_, utterance.features.rows);
                  outputs[u++] =
                      Matrix(rows.View().RowRange(std::exchange(row, row + count), count));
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
              [&](int32 first, std::span<const UtteranceView> some) {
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
