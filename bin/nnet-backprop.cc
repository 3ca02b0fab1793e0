#include <numeric>

#include "bin/device-flags.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/compute/optimize.h"
#include "nnet/inference/engine.h"

namespace nnetkit {
namespace {

using Table = std::vector<TableEntry<Matrix>>;

Table ReadAll(SequentialReader<Matrix> &reader) {
  Table table;
  while (auto entry = reader.Next()) table.push_back(std::move(*entry));
  return table;
}

/// The derivatives end to end, checked against the outputs that they belong to.
Value StackDerivatives(const Table &derivs, const Table &features, std::span<const Piece> pieces,
                       CuConstView output) {
  Value stacked(output.rows, output.cols);
  for (int32 n = 0, row = 0; n < std::ssize(features); row += pieces[n++].outputs.count) {
    const std::string key = Quoted(features[n].key);
    if (n >= std::ssize(derivs) || derivs[n].key != features[n].key) {
      Fail("the derivative of {} is missing; keys must come in the features' order", key);
    }
    const ConstMatrixView deriv = derivs[n].value;
    const int32 rows = pieces[n].outputs.count;
    if (deriv.rows != rows || (rows > 0 && deriv.cols != output.cols)) {
      Fail("the derivative of {} has the shape {} x {}, but its output is {} x {}", key, deriv.rows,
           deriv.cols, rows, output.cols);
    }
    if (rows > 0) Upload(deriv, stacked.view.RowRange(row, rows));
  }
  if (derivs.size() > features.size())
    Fail("{} has no features", Quoted(derivs[features.size()].key));
  return stacked;
}

/// Cuts `rows` into one entry for each key of `table`, of the lengths that `length` gives.
void WriteSplit(const std::string &wspecifier, const Table &table, ConstMatrixView rows,
                const std::function<int32(int32)> &length) {
  TableWriter<Matrix> writer(wspecifier);
  for (int32 n = 0, row = 0; n < std::ssize(table); row += length(n++)) {
    writer.Write(table[n].key, rows.RowRange(row, length(n)));
  }
  writer.Close();
}

void WriteGradients(const std::string &wspecifier, const Nnet &nnet, const Gradients &gradients) {
  TableWriter<Vector> writer(wspecifier);
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    Vector flat;
    for (const Gradient &gradient : gradients[c]) {
      const Matrix host = ToHost(gradient.value);
      flat.insert(flat.end(), host.View().data, host.View().data + host.View().Size());
    }
    if (!flat.empty()) writer.Write(nnet.ComponentName(c), flat);
  }
  writer.Close();
}

struct Request {
  bool training = false;
  std::string output;
  std::string param_deriv;
  std::string in_deriv;
};

void RunMinibatch(Nnet &nnet, const Table &features, const Table &derivs, const Request &request) {
  const Graph graph = TrainingGraph(nnet);
  if (!request.training) WarnOfMissingStats(nnet, graph);
  std::vector<Piece> pieces;
  for (const auto &[key, matrix] : features) {
    pieces.push_back(PieceWithContext(graph, matrix, 0, matrix.NumRows()));
    pieces.back().window.end = std::max(pieces.back().window.end, matrix.NumRows());
  }
  std::vector<uint64> seeds(pieces.size());
  std::iota(seeds.begin(), seeds.end(), 0);

  Runner runner(graph, {.training = request.training, .backward = true});
  const Value output = runner.Forward(pieces, seeds)[0];
  if (request.training) runner.StoreStats(nnet);
  Gradients gradients = ZeroGradients(nnet);
  const Value in_deriv =
      runner.Backward({StackDerivatives(derivs, features, pieces, output.view)}, gradients, true);
  if (in_deriv.owner == nullptr) Fail("the output does not depend on the features");

  WriteSplit(request.in_deriv, features, ToHost(in_deriv.view),
             [&](int32 n) { return features[n].value.NumRows(); });
  if (!request.output.empty()) {
    WriteSplit(request.output, features, ToHost(output.view),
               [&](int32 n) { return pieces[n].outputs.count; });
  }
  if (!request.param_deriv.empty()) WriteGradients(request.param_deriv, nnet, gradients);
}

}  // namespace

void NnetBackprop(CommandLine &command) {
  DeviceFlags device;
  Request request;
  std::string model_out;
  command.Describe(
      "Runs all entries as one minibatch, and writes the gradient of sum(output * out-deriv).",
      "--training-mode=true 0.raw ark:feats.ark ark:out-deriv.ark ark:in-deriv.ark");
  device.Register(command);
  command.Flag("training-mode", request.training,
               "Use and store batch statistics, and apply dropout");
  command.Flag("output", request.output, Role::kTableOut, "A wspecifier for the network's output");
  command.Flag("param-deriv", request.param_deriv, Role::kTableOut,
               "A wspecifier for each component's gradient");
  command.Flag("model-out", model_out, Role::kFileOut,
               "Where to write the model, with the stored statistics");
  const auto [model, feats, out_deriv, in_deriv] =
      command.Parse(FileIn("MODEL"), TableIn("FEATS-RSPECIFIER"), TableIn("OUT-DERIV-RSPECIFIER"),
                    TableOut("IN-DERIV-WSPECIFIER"));
  request.in_deriv = in_deriv;

  device.Select(command);
  Nnet nnet = ReadModel(model).nnet;
  SequentialReader<Matrix> features_reader(feats);
  SequentialReader<Matrix> derivs_reader(out_deriv);
  const Table features = ReadAll(features_reader);
  if (features.empty()) Fail("{} holds no entry", feats);
  try {
    RunMinibatch(nnet, features, ReadAll(derivs_reader), request);
  } catch (const SequenceError &error) {
    Fail("{}: utterance {}: {}", feats, Quoted(features[error.Sequence()].key), error.what());
  }
  if (!model_out.empty()) WriteNnet(nnet, model_out, true);
}

}  // namespace nnetkit
