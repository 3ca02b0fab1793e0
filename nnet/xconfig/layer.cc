// Reads a layer's options, and writes its config lines.

#include "nnet/xconfig/layer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "matrix/text.h"
#include "nnet/limits.h"

namespace nnetkit::xconfig {
namespace {

/// Small enough that no layer's arithmetic on sizes overflows.
constexpr int32 kMaxSize = 1 << 28;

std::string WithoutRepeatedKeys(std::string_view options) {
  std::set<std::string_view> seen;
  std::string kept;
  for (const std::string_view word : Words(options)) {
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos || seen.insert(word.substr(0, equals)).second) {
      kept += fmt::format(" {}", word);
    }
  }
  return kept;
}

int64 CheckedSize(std::string_view key, int32 size) {
  if (size < 1 || size > kMaxSize) Fail("{} must be from 1 to {}, got {}", key, kMaxSize, size);
  return size;
}

}  // namespace

Signal Append(const std::vector<Signal> &signals) {
  std::vector<std::string_view> texts;
  int64 dim = 0;
  for (const Signal &signal : signals) {
    texts.push_back(signal.text);
    dim += signal.dim;
  }
  return signals.size() == 1 ? signals[0]
                             : Signal{fmt::format("Append({})", fmt::join(texts, ", ")), dim};
}

Signal Sum(const Signal &a, const Signal &b) {
  return {fmt::format("Sum({}, {})", a.text, b.text), a.dim};
}

Signal Scale(double scale, const Signal &signal) {
  return {fmt::format("Scale({}, {})", scale, signal.text), signal.dim};
}

Signal Offset(const Signal &signal, int32 frames) {
  if (frames == 0) return signal;
  return {fmt::format("Offset({}, {})", signal.text, frames), signal.dim};
}

Signal IfDefined(const Signal &signal) {
  return {fmt::format("IfDefined({})", signal.text), signal.dim};
}

Part SameDim(std::string_view type, int64 dim, const std::string &options) {
  return {type, Option("dim", dim) + options, dim};
}

Part Mapping(std::string_view type, int64 from, int64 to, const std::string &options) {
  return {type, Option("input-dim", from) + Option("output-dim", to) + options, to};
}

Part Affine(int64 from, int64 to, const std::string &options) {
  return Mapping("NaturalGradientAffine", from, to, options);
}

int64 DivideInput(int64 whole, int64 part, std::string_view key) {
  if (whole % part != 0) Fail("{}={} does not divide the input's {} columns", key, part, whole);
  return whole / part;
}

std::vector<std::string_view> Layer::TypeWords() const { return Split(line_.FirstWord(), "-"); }

bool Layer::TypeHas(std::string_view word) const {
  return std::ranges::count(TypeWords(), word) > 0;
}

Signal Layer::Input() {
  const auto descriptor = Get<std::string>("input", "[-1]");
  return InContext("input", [&] { return scope_.Resolve(descriptor); });
}

int64 Layer::Size(std::string_view key, int64 usual) {
  const auto size = Get<int32>(key, -1);
  return size == -1 ? usual : CheckedSize(key, size);
}

int64 Layer::Size(std::string_view key) { return CheckedSize(key, Require<int32>(key)); }

std::string Layer::Choice(std::string_view key, const std::vector<std::string> &words) {
  std::string word = Get(key, words[0]);
  if (std::ranges::count(words, word) == 0) {
    Fail("{} must be one of {}; got {}", key, fmt::join(words, ", "), Quoted(word));
  }
  return word;
}

std::string Layer::Pass(std::initializer_list<std::string_view> keys) {
  std::string options;
  for (const std::string_view entry : keys) {
    const std::vector<std::string_view> sides = Split(entry, "=");
    const std::string value = Get(sides[0], std::string(sides.size() > 1 ? sides[1] : ""));
    if (!value.empty()) options += Option(sides[0], value);
  }
  return options;
}

std::string Layer::PassList(std::string_view key, const std::string &usual) {
  return " " + Get(key, usual);
}

void Layer::Define(std::string_view component, const Part &part) {
  const std::string name = name_ + std::string(component);
  if (!scope_.component_dims.emplace(name, part.output_dim).second) {
    Fail("it makes a second component named {}", Quoted(name));
  }
  Emit(fmt::format("component name={} type={}Component{}", name, part.type,
                   WithoutRepeatedKeys(part.options)));
}

Signal Layer::AddNode(std::string_view kind, std::string_view node, int64 dim,
                      const std::string &rest) {
  if (dim > kMaxDim) Fail("it would have {} columns; the limit is {}", dim, kMaxDim);
  Signal signal = Own(node, dim);
  scope_.node_dims[signal.text] = dim;
  Emit(fmt::format("{}-node name={}{}", kind, signal.text, rest));
  return signal;
}

Signal Layer::Use(std::string_view node, std::string_view component, const Signal &input) {
  const std::string name = name_ + std::string(component);
  return AddNode("component", node, scope_.component_dims.at(name),
                 Option("component", name) + Option("input", input.text));
}

Signal Layer::Apply(std::string_view name, const Part &part, const Signal &input) {
  Define(name, part);
  return Use(name, name, input);
}

Signal Layer::ApplyMatrix(const std::string &file, Matrix matrix, int64 dim, const Signal &input) {
  Define("", {"FixedAffine", "", dim});
  ExpandedLine &line = scope_.lines.back();
  line.text += Option("matrix", file);
  line.matrix_file = file;
  line.matrix = std::move(matrix);
  return Use("", "", input);
}

Signal Layer::Columns(std::string_view node, const Signal &source, int64 first, int64 count) {
  if (!IsValidName(source.text)) {
    Fail("input must be one node, not {}; put a no-op-component before it", Quoted(source.text));
  }
  return AddNode(
      "dim-range", node, count,
      Option("input-node", source.text) + Option("dim-offset", first) + Option("dim", count));
}

Signal Layer::InputNode(int64 dim) { return AddNode("input", "", dim, Option("dim", dim)); }

Signal Layer::OutputNode(const Signal &input, std::string_view objective) {
  Emit(fmt::format("output-node name={} input={} objective={}", name_, input.text, objective));
  return {};
}

}  // namespace nnetkit::xconfig
