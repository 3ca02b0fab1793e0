// One program for the tools that need the audio libraries. It runs the one that its own name names.

#include <map>

#include "bin/kaldi/twins.h"
#include "bin/tools.h"
#include "matrix/error.h"

int main(int argc, char **argv) {
  using namespace nnetkit;
  const std::map<std::string, void (*)(CommandLine &)> tools = {
      {std::string(kKaldiIvectorTool), NnetExtractIvectors},
      {"nnet-align", NnetAlign},
      {"nnet-extract-ivectors", NnetExtractIvectors},
      {"nnet-fine-tune", NnetFineTune},
      {"nnet-make-feats", NnetMakeFeats},
      {"nnet-recognize", NnetRecognize},
  };
  const std::string path = argv[0];
  const auto tool = tools.find(path.substr(path.rfind('/') + 1));
  if (tool != tools.end()) return RunTool(tool->first, tool->second, argc, argv);
  return ExitStatus("nnetkit-audio",
                    [] { Fail("run a tool through nnetkit; see nnetkit --help"); });
}
