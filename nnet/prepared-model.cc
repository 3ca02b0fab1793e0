#include "nnet/prepared-model.h"

#include "matrix/error.h"
#include "nnet/compute/frame-outputs.h"
#include "nnet/compute/stream-state.h"
#include "nnet/edits.h"

namespace nnetkit {

void InitModel(const std::string &config_rxfilename, const std::string &model_wxfilename,
               int32 seed) {
  Guarded([&] {
    Nnet nnet;
    ApplyConfigFile(config_rxfilename, seed, nnet);
    WriteNnet(nnet, model_wxfilename, true);
  });
}

PreparedModel::PreparedModel(const std::string &rxfilename, const ComputeOptions &options) {
  const Device device =
      OpenDevice({options.use_gpu, options.gpu_index, options.precision, options.num_threads});
  const DeviceScope scope(device);
  engine_ = Guarded([&] { return std::make_shared<Engine>(ReadModel(rxfilename), options); });
}

int32 PreparedModel::InputDim() const { return engine_->InputDim(); }
int32 PreparedModel::IvectorDim() const { return engine_->IvectorDim(); }
int32 PreparedModel::OutputDim() const { return engine_->GetGraph().Output().dim; }

Matrix PreparedModel::Compute(ConstMatrixView features, ConstMatrixView ivectors) const {
  const Utterance utterance = {features, ivectors};
  return Guarded([&] { return ComputeFrameOutputs(*engine_, {&utterance, 1}).TakeAll(); });
}

Stream::Stream(const PreparedModel &model, ConstVectorView ivector)
    : state_(std::make_unique<StreamState>(model.engine_, ivector)) {}
Stream::Stream(Stream &&other) noexcept = default;
Stream &Stream::operator=(Stream &&other) noexcept = default;
Stream::~Stream() = default;

Matrix Stream::Accept(ConstMatrixView frames) { return state_->Accept(frames); }
Matrix Stream::Finish() { return state_->Finish(); }

}  // namespace nnetkit
