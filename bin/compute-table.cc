#include "bin/compute-table.h"

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/model/model-file.h"

namespace nnetkit {

TableTool::TableTool(CommandLine &command) : command_(command) {
  device_.Register(command);
  RegisterGraphFlags(command, options);
  command.Flag("shard", shard, "Compute only every N-th utterance, starting with the I-th");
}

void TableTool::RegisterFrameFlags() {
  ivectors_.emplace().Register(command_);
  RegisterChunkFlags(command_, options);
}

PreparedModel TableTool::Load(const std::string &rxfilename, const Inspector &inspect) {
  if (ivectors_) {
    options.online_ivector_period = ivectors_->OnlinePeriod();
    CompleteChunkFlags(command_, options);
  }
  device_.Select(command_);
  Model read = ReadModel(rxfilename, ModelUse::kEngine);
  PreparedModel model = InContext(rxfilename, [&] {
    if (inspect) inspect(read);
    return PreparedModel::FromModel(std::move(read), options);
  });
  if (command_.Verbosity() > 0) Log("the steps are:\n{}", Trim(model.DescribeSteps()));
  if (ivectors_) ivectors_->Open(model.IvectorDim() > 0);
  return model;
}

bool TableTool::Admit(KeyedUtterance &utterance) {
  const auto skip = [&](std::string_view reason) {
    progress->Skip(utterance.key, reason);
    return false;
  };
  const int32 frames = utterance.features.NumRows();
  if (frames == 0) return skip("it has no frames");
  if (!xvector.Accepts(frames)) {
    return skip(fmt::format("its {} frames give no chunk of --min-chunk-size={}", frames,
                            xvector.min_chunk_size));
  }
  std::optional<Matrix> ivectors = ivectors_ ? ivectors_->Find(utterance.key) : Matrix();
  if (!ivectors) return skip("it has no i-vector");
  utterance.ivectors = *std::move(ivectors);
  return true;
}

TableJob TableTool::Start(std::optional<int64> size, const std::string &name, const Writer &write) {
  progress.emplace(size);
  return {.name = name, .write = [this, write](const KeyedUtterance &utterance, auto output) {
            write(utterance.key, output);
            progress->Add(utterance.features.NumRows());
          }};
}

TableJob TableTool::Start(SequentialReader<Matrix> &features, const std::string &name,
                          const Writer &write) {
  TableJob job = Start(features.Size(), name, write);
  job.read = [this, &features]() -> std::optional<KeyedUtterance> {
    while (auto entry = features.Next()) {
      KeyedUtterance utterance = {std::move(entry->key), std::move(entry->value)};
      if (Admit(utterance)) return utterance;
    }
    return std::nullopt;
  };
  return job;
}

}  // namespace nnetkit
