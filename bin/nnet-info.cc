// nnet-info: describes or draws a model.

#include "bin/tools.h"
#include "matrix/error.h"
#include "nnet/model/describe.h"
#include "nnet/model/model-file.h"

namespace nnetkit {

void NnetInfo(CommandLine &command) {
  bool dot = false;
  command.Describe("Prints a model's context, size, nodes and components.", "final.mdl");
  command.Flag("dot", dot, "Print the graph for Graphviz instead");
  const std::string model = command.Parse(FileIn("MODEL"))[0];

  const Nnet nnet = ReadModel(model).nnet;
  Print(InContext(model, [&] { return dot ? Dot(nnet) : Info(nnet); }));
}

}  // namespace nnetkit
