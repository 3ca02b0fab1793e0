#include "nnet/model/describe.h"

#include <map>

#include "matrix/error.h"
#include "nnet/compute/graph.h"

namespace nnetkit {
namespace {

std::string Dims(const Nnet &nnet, const Node &node) {
  if (node.kind != Node::Kind::kComponent) return fmt::format(" dim={}", nnet.OutputDim(node));
  const Component &component = nnet.GetComponent(nnet.ComponentIndex(node));
  return fmt::format(" input-dim={} output-dim={}", component.InputDim(), component.OutputDim());
}

/// Adds each node that `term` reads, with the form in which it is read.
void ListReads(const Term &term, const Term *outer, std::map<std::string, std::string> &reads) {
  const bool moves = term.args.size() == 1 && term.kind != Term::Kind::kIfDefined;
  if (outer == nullptr && (moves || term.args.empty())) outer = &term;
  for (const Term &arg : term.args) ListReads(arg, outer, reads);
  if (term.kind != Term::Kind::kNode) return;
  std::string &label = reads[term.node];
  if (outer != &term || term.value != 1) label += ToString(*outer) + "\\n";
}

}  // namespace

std::string Info(const Nnet &nnet) {
  std::string text;
  if (nnet.FindNode("input") != nullptr && nnet.FindNode("output") != nullptr) {
    const Context context = BuildGraph(nnet).ContextOf(kInputAxis);
    text = fmt::format("left-context: {}\nright-context: {}\n", context.left, context.right);
  }
  int64 parameters = 0;
  for (int32 c = 0; c < nnet.NumComponents(); ++c)
    parameters += NumParameters(nnet.GetComponent(c));
  text += fmt::format("num-parameters: {}\nmodulus: {}\n", parameters, nnet.Modulus());
  for (const Node &node : nnet.Nodes()) text += ToString(node, Dims(nnet, node)) + '\n';
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    text += fmt::format("component name={} type={}\n", nnet.ComponentName(c),
                        nnet.GetComponent(c).Info());
  }
  return text;
}

// Names pass IsValidName, so they hold nothing that could end a quoted string.
std::string Dot(const Nnet &nnet) {
  std::string text = "digraph nnet {\n";
  for (const Node &node : nnet.Nodes()) {
    const bool computes = node.kind == Node::Kind::kComponent;
    const std::string_view type =
        computes ? nnet.GetComponent(nnet.ComponentIndex(node)).Type() : "";
    text +=
        fmt::format("  \"{0}\" [shape={1}, label=\"{0}\\n{2}{3}{4}\"];\n", node.name,
                    computes ? "box" : "ellipse", type, computes ? ", " : "", nnet.OutputDim(node));
    std::map<std::string, std::string> reads;
    for (const Term &term : node.input) ListReads(term, nullptr, reads);
    for (const auto &[source, label] : reads) {
      text += fmt::format("  \"{}\" -> \"{}\" [label=\"{}\"];\n", source, node.name, label);
    }
  }
  return text + "}\n";
}

}  // namespace nnetkit
