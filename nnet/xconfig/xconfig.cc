// Finds each line's layer type, expands it, and applies or writes the result.

#include "nnet/xconfig/xconfig.h"

#include <unistd.h>

#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/compute/graph.h"
#include "nnet/limits.h"
#include "nnet/model/edits.h"
#include "nnet/xconfig/layer.h"

namespace nnetkit {
namespace {

using namespace xconfig;

auto FindLayerType(std::string_view name) {
  std::vector<std::string> names;
  for (const auto family :
       {BasicLayers(), CompoundLayers(), FeatureLayers(), OperatorLayers(), RecurrentLayers()}) {
    for (const LayerType &type : family) {
      if (type.name == name) return type.expand;
      names.emplace_back(type.name);
    }
  }
  if (const auto compound = FindCompound(name)) return compound;
  if (name == "component" || name.ends_with("-node")) {
    Fail("{} starts a line of a plain config, which cannot be mixed with layers", Quoted(name));
  }
  if (name == "res2-block" || name == "gru-layer" || name.ends_with("pgru-layer") ||
      name == "fast-gru-layer") {
    Fail("{} is not built in; Kaldi's xconfig_to_configs.py makes a plain config of it",
         Quoted(name));
  }
  Fail("unknown type of layer {}{}", Quoted(name), DidYouMean(name, names));
}

void ExpandLine(std::string_view text, const std::string &place, Scope &scope) {
  ConfigLine line = InContext(place, [&] { return ConfigLine(text); });
  if (line.Empty()) return;
  const auto expand = InContext(place, [&] { return FindLayerType(line.FirstWord()); });
  const std::string name = InContext(place, [&] { return RequireName(line); });
  const std::string origin = fmt::format("{}: layer {}", place, Quoted(name));
  InContext(origin, [&] {
    if (scope.layers.contains(name)) Fail("an earlier layer has that name");
    Layer layer(name, origin, line, scope);
    Signal output = expand(layer);
    line.CheckAllUsed();
    if (scope.node_dims.size() > kMaxNodes) Fail("there are more than {} nodes", kMaxNodes);
    scope.layers.emplace(name, std::move(output));
    scope.order.push_back(name);
  });
}

std::unique_ptr<Component> NewFixedMap(const Matrix &matrix) {
  const int32 inputs = matrix.NumCols() - 1;
  CuVector bias(matrix.NumRows());
  Upload(matrix.View().ColRange(inputs, 1), bias.View().AsRows().Reshaped(1));
  return NewFixedAffine({CuMatrix(matrix.View().ColRange(0, inputs)), bias});
}

void CheckMatrixExists(const std::string &rxfilename) {
  const InputName name(rxfilename);
  if (name.kind != InputName::kFile || access(name.target.c_str(), F_OK) == 0) return;
  Fail(
      "its affine-transform-file {} does not exist. Kaldi's train.py estimates an LDA matrix, with "
      "nnet3-acc-lda-stats and nnet-get-feature-transform. To do without, make this layer a "
      "batchnorm-component with the same name and input; or give --ref for a random matrix",
      Quoted(rxfilename));
}

std::unique_ptr<Component> MakeComponentOf(const ExpandedLine &expanded, ConfigLine &line,
                                           RandomEngine &random) {
  if (expanded.matrix.NumRows() > 0) return NewFixedMap(expanded.matrix);
  if (!expanded.matrix_file.empty()) CheckMatrixExists(expanded.matrix_file);
  return NewComponent(line, random);
}

}  // namespace

bool IsXconfig(Input &input) {
  if (input.Name().ends_with("xconfig")) return true;
  for (const std::string_view line : Split(input.Lookahead(1 << 16), "\r\n")) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view word = Words(line)[0];
    return word == "input" || word == "output" || word.ends_with("-layer") ||
           word.ends_with("-component") || word.ends_with("-block");
  }
  return false;
}

std::vector<ExpandedLine> ExpandXconfig(Input &input, const Nnet &existing, bool ref) {
  Scope scope{.ref = ref};
  for (const Node &node : existing.Nodes()) {
    if (node.kind != Node::Kind::kOutput) scope.node_dims[node.name] = existing.OutputDim(node);
  }
  std::string text;
  for (int64 number = 1; input.ReadLine(text); ++number) {
    ExpandLine(text, fmt::format("{}:{}", input.Name(), number), scope);
  }
  input.Close();
  if (scope.order.empty()) Fail("{}: the xconfig has no layer", input.Name());
  return std::move(scope.lines);
}

void ApplyExpandedLines(const std::vector<ExpandedLine> &lines, uint64 seed, Nnet &nnet) {
  ChangeNnet(nnet, [&](Nnet &changed) {
    RandomEngine random(seed);
    std::vector<Node> nodes;
    for (const ExpandedLine &expanded : lines) {
      InContext(expanded.origin, [&] {
        ConfigLine line(expanded.text);
        if (line.FirstWord() == "component") {
          changed.AddComponent({RequireName(line), MakeComponentOf(expanded, line, random)});
        } else {
          nodes.emplace_back(ParseNode(line)).origin = expanded.origin;
        }
      });
    }
    changed.AddNodes(std::move(nodes));
    for (const Node &node : changed.Nodes()) {
      if (node.kind == Node::Kind::kOutput) BuildGraph(changed, {{node.name}});
    }
  });
}

void ApplyConfigFile(const std::string &rxfilename, uint64 seed, Nnet &nnet) {
  Input config(rxfilename);
  if (config.Peek() == '\0' || config.Peek() == '<') {
    Fail("{} is not a config, but perhaps a model; are the arguments in the right order?",
         config.Name());
  }
  if (!IsXconfig(config)) return ApplyConfig(config, seed, nnet);
  ApplyExpandedLines(ExpandXconfig(config, nnet, false), seed, nnet);
}

void WriteExpandedLines(const std::vector<ExpandedLine> &lines, const std::string &wxfilename) {
  Output config(wxfilename);
  for (const ExpandedLine &line : lines) {
    if (&line != lines.data() && (&line)[-1].origin != line.origin) config.Write("\n");
    config.Write(line.text + '\n');
    if (line.matrix.NumRows() == 0) continue;
    if (line.matrix_file.empty()) {
      Fail("{}: a plain config needs affine-transform-file, to keep the matrix in", line.origin);
    }
    if (Trim(line.matrix_file).starts_with('|') || Trim(line.matrix_file) == "-") {
      Fail("{}: affine-transform-file must be a file, got {}", line.origin,
           Quoted(line.matrix_file));
    }
    WriteTokenFile(line.matrix_file, false, [&](auto &file) { file.Write(line.matrix.View()); });
  }
  config.Close();
}

}  // namespace nnetkit
