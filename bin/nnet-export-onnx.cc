// nnet-export-onnx: writes a model as ONNX.

#include "bin/command-line.h"
#include "matrix/error.h"
#include "matrix/io/output.h"
#include "nnet/limits.h"
#include "nnet/model/model-file.h"
#include "nnet/onnx/export.h"

namespace nnetkit {
namespace {

void NnetExportOnnx(CommandLine &command) {
  exporter::ExportOptions options;
  command.Describe("Writes a feed-forward model as ONNX, to compute what nnet-compute does.",
                   "--frame-subsampling-factor=3 final.mdl final.onnx");
  command.Flag("output-node", options.output_node, Role::kText, "The node to compute");
  command.Flag("frame-subsampling-factor", options.frame_subsampling_factor, 1, kMaxModulus,
               "Compute every n-th frame; 3 for most chain models");
  command.Flag("xvector", options.xvector,
               "Give one vector for each utterance, as nnet-xvector-compute does");
  command.Flag("min-chunk-size", options.min_chunk_size, 0, kMaxTimeOffset,
               "With --xvector, a shorter input is padded to this many frames");
  const auto [model, onnx] = command.Parse(FileIn("MODEL"), FileOut("OUT.onnx"));
  if (options.xvector && options.frame_subsampling_factor != 1)
    Fail("--frame-subsampling-factor does not go with --xvector");
  if (!options.xvector && command.Given("min-chunk-size")) Fail("--min-chunk-size needs --xvector");

  const std::string bytes = exporter::ExportOnnx(ReadModel(model).nnet, options);
  Output output(onnx);
  output.Write(bytes);
  output.Close();
}

}  // namespace
}  // namespace nnetkit

int main(int argc, char **argv) {
  return nnetkit::RunTool("nnet-export-onnx", nnetkit::NnetExportOnnx, argc, argv);
}
