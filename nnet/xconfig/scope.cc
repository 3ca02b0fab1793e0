// An xconfig's descriptors are rewritten word by word, and the config's own parser checks the
// result.

#include "matrix/text.h"
#include "nnet/limits.h"
#include "nnet/xconfig/layer.h"

namespace nnetkit::xconfig {
namespace {

/// A layer may stand for a whole descriptor, so that their lengths could double at each line.
constexpr size_t kMaxDescriptorLength = 1 << 20;

/// An open parenthesis.
struct Call {
  std::string_view function;
  int32 argument = 0;

  bool WantsDescriptor() const {
    if (function == "Const") return false;
    if (function == "Scale") return argument > 0;
    return argument == 0 ||
           (function != "Offset" && function != "Round" && function != "ReplaceIndex");
  }
};

const std::string &LayerBack(const Scope &scope, int32 offset) {
  if (scope.order.empty()) Fail("no layer comes before this one, so its input must be named");
  if (offset >= 0 || offset < -std::ssize(scope.order)) {
    Fail("[{}] must be from [-1] to [-{}]", offset, scope.order.size());
  }
  return scope.order.end()[offset];
}

Signal Find(const Scope &scope, const std::string &name) {
  if (const auto layer = scope.layers.find(name); layer != scope.layers.end()) {
    if (layer->second.text.empty()) {
      Fail("{} is an output, which no layer can read; name another layer, or a node such as {}",
           Quoted(name), Quoted(name + ".affine"));
    }
    return layer->second;
  }
  if (const auto node = scope.node_dims.find(name); node != scope.node_dims.end()) {
    return {name, node->second};
  }
  std::vector<std::string> names = scope.order;
  for (const auto &[node, dim] : scope.node_dims) names.push_back(node);
  Fail("no earlier layer is named {}{}", Quoted(name), DidYouMean(name, names));
}

/// A word that stands where a descriptor is wanted.
Signal ResolveWord(const Scope &scope, std::string_view word) {
  if (const size_t at = word.find('@'); at != std::string_view::npos) {
    const auto frames = Parse<int32>(Trim(word.substr(at + 1)));
    return Offset(ResolveWord(scope, Trim(word.substr(0, at))), frames);
  }
  if (word.starts_with('[') && word.ends_with(']')) {
    return Find(scope, LayerBack(scope, Parse<int32>(Trim(word.substr(1, word.size() - 2)))));
  }
  if (word.find_first_of("+-0123456789") == 0) {
    return Offset(Find(scope, LayerBack(scope, -1)), Parse<int32>(word));
  }
  return Find(scope, std::string(word));
}

}  // namespace

Signal Scope::Resolve(std::string_view descriptor) const {
  Signal result;
  std::vector<Call> calls(1);
  while (!descriptor.empty()) {
    const size_t end = std::min(descriptor.find_first_of("(),"), descriptor.size());
    const std::string_view word = Trim(descriptor.substr(0, end));
    const std::string_view mark = descriptor.substr(end, 1);
    descriptor.remove_prefix(end + mark.size());

    const bool is_source = !word.empty() && mark != "(" && calls.back().WantsDescriptor();
    result.text += is_source ? ResolveWord(*this, word).text : word;
    result.text += mark == "," ? ", " : mark;
    if (result.text.size() > kMaxDescriptorLength) {
      Fail("it expands to more than {} characters", kMaxDescriptorLength);
    }
    if (mark == "(") calls.push_back({word});
    if (mark == ",") ++calls.back().argument;
    if (mark == ")" && calls.size() > 1) calls.pop_back();
  }
  for (const Term &term : ParseDescriptor(result.text)) {
    result.dim += TermDim(term, [&](const std::string &node) {
      const auto found = node_dims.find(node);
      if (found == node_dims.end()) Fail("no earlier node is named {}", Quoted(node));
      return static_cast<int32>(found->second);
    });
  }
  if (result.dim > kMaxDim) Fail("it has {} columns; the limit is {}", result.dim, kMaxDim);
  return result;
}

}  // namespace nnetkit::xconfig
