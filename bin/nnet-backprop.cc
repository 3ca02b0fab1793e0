// nnet-backprop: the derivatives of one minibatch.

#include "bin/device-flags.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/model/model-file.h"
#include "nnet/train/backprop.h"

namespace nnetkit {
namespace {

MatrixTable ReadAll(SequentialReader<Matrix> &reader) {
  MatrixTable table;
  while (auto entry = reader.Next()) table.push_back(std::move(*entry));
  return table;
}

template <class T>
void WriteAll(const std::vector<TableEntry<T>> &table, const std::string &wspecifier) {
  if (wspecifier.empty()) return;
  TableWriter<T> writer(wspecifier);
  for (const auto &[key, value] : table) writer.Write(key, value);
  writer.Close();
}

}  // namespace

void NnetBackprop(CommandLine &command) {
  DeviceFlags device;
  bool training = false;
  std::string output, param_deriv, model_out;
  command.Describe(
      "Runs all entries as one minibatch, and writes the gradient of sum(output * out-deriv).",
      "--training-mode=true 0.raw ark:feats.ark ark:out-deriv.ark ark:in-deriv.ark");
  device.Register(command);
  command.Flag("training-mode", training, "Use and store batch statistics, and apply dropout");
  command.Flag("output", output, Role::kTableOut, "A wspecifier for the network's output");
  command.Flag("param-deriv", param_deriv, Role::kTableOut,
               "A wspecifier for each component's gradient");
  command.Flag("model-out", model_out, Role::kFileOut,
               "Where to write the model, with the stored statistics");
  const auto [model, feats, out_deriv, in_deriv] =
      command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"), TableIn("OUT-DERIV-RSPECIFIER"),
                    TableOut("IN-DERIV-WSPECIFIER"));

  device.Select(command);
  Nnet nnet = ReadModel(model).nnet;
  SequentialReader<Matrix> features_reader(feats);
  SequentialReader<Matrix> derivs_reader(out_deriv);
  const MatrixTable features = ReadAll(features_reader);
  if (features.empty()) Fail("{} holds no entry", feats);
  try {
    const Derivatives result = Backprop(nnet, features, ReadAll(derivs_reader), training);
    WriteAll(result.of_features, in_deriv);
    WriteAll(result.outputs, output);
    WriteAll(result.of_parameters, param_deriv);
  } catch (const SequenceError &error) {
    Fail("{}: utterance {}: {}", feats, Quoted(features[error.Sequence()].key), error.what());
  }
  if (!model_out.empty()) WriteNnet(nnet, model_out, true);
}

}  // namespace nnetkit
