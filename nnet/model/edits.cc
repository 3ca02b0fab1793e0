#include "nnet/model/edits.h"

#include <fnmatch.h>

#include <algorithm>
#include <unordered_set>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "nnet/compute/graph.h"
#include "nnet/config-line.h"
#include "nnet/fields.h"
#include "nnet/model/low-rank.h"

namespace nnetkit {
namespace {

/// Calls `edit` with the index of each component that the line's `name=` matches. It returns
/// whether it applied.
void EditComponents(ConfigLine &line, Nnet &nnet, const std::function<bool(int32)> &edit) {
  const std::string pattern = line.Get<std::string>("name").value_or("*");
  if (std::ranges::count_if(nnet.ComponentsMatching(pattern), edit) == 0)
    Warn("{} name={} applies to no component", line.FirstWord(), pattern);
}

void SetRate(ConfigLine &line, Nnet &nnet) {
  const auto rate = line.Require<float>("learning-rate");
  EditComponents(line, nnet, [&](int32 c) {
    UpdateOptions *own = nnet.GetComponent(c).GetUpdateOptions();
    if (own == nullptr) return false;
    own->learning_rate = rate * own->learning_rate_factor;
    for (Component *member : nnet.GetComponent(c).Members()) {
      if (UpdateOptions *options = member->GetUpdateOptions())
        options->learning_rate = own->learning_rate * options->learning_rate_factor;
    }
    return true;
  });
}

void SetRateFactor(ConfigLine &line, Nnet &nnet) {
  const auto factor = line.Require<float>("learning-rate-factor");
  EditComponents(line, nnet, [&](int32 c) {
    UpdateOptions *options = nnet.GetComponent(c).GetUpdateOptions();
    if (options != nullptr) options->learning_rate_factor = factor;
    return options != nullptr;
  });
}

void SetDropoutProportion(ConfigLine &line, Nnet &nnet) {
  const auto proportion = line.Require<float>("proportion");
  EditComponents(line, nnet, [&](int32 c) {
    BaseFloat *own = nnet.GetComponent(c).DropoutProportion();
    if (own != nullptr) *own = proportion;
    return own != nullptr;
  });
}

bool IsAffine(const Component &component) { return (component.Properties() & kIsPlainAffine) != 0; }

void ConvertToFixedAffine(ConfigLine &line, Nnet &nnet) {
  EditComponents(line, nnet, [&](int32 c) {
    const Component &component = nnet.GetComponent(c);
    if (!IsAffine(component)) return false;
    nnet.ReplaceComponent(c, NewFixedAffine(component.AsLinearMap().value()));
    return true;
  });
}

void RemoveOrphanNodes(ConfigLine &line, Nnet &nnet) {
  const bool remove_inputs = line.Get<bool>("remove-orphan-inputs").value_or(false);
  std::vector<const Node *> pending;
  std::unordered_set<std::string> kept;
  const auto keep = [&](const Node &node) {
    if (kept.insert(node.name).second) pending.push_back(&node);
  };
  for (const Node &node : nnet.Nodes()) {
    if (node.kind == Node::Kind::kOutput || (node.kind == Node::Kind::kInput && !remove_inputs))
      keep(node);
  }
  while (!pending.empty()) {
    const Node &node = *pending.back();
    pending.pop_back();
    ForEachTerm(node.input, [&](const Term &term) {
      if (term.kind == Term::Kind::kNode) keep(nnet.GetNode(term.node));
    });
  }
  std::vector<Node> nodes = nnet.Nodes();
  std::erase_if(nodes, [&](const Node &node) { return !kept.contains(node.name); });
  nnet.SetNodes(std::move(nodes));
}

void RemoveOrphanComponents(ConfigLine & /*line*/, Nnet &nnet) { nnet.RemoveUnusedComponents(); }

void RemoveOrphans(ConfigLine &line, Nnet &nnet) {
  RemoveOrphanNodes(line, nnet);
  nnet.RemoveUnusedComponents();
}

void RemoveOutputNodes(ConfigLine &line, Nnet &nnet) {
  const auto pattern = line.Require<std::string>("name");
  const auto is_output = [](const Node &node) { return node.kind == Node::Kind::kOutput; };
  std::vector<Node> nodes = nnet.Nodes();
  std::erase_if(nodes, [&](const Node &node) {
    return is_output(node) && fnmatch(pattern.c_str(), node.name.c_str(), 0) == 0;
  });
  if (std::none_of(nodes.begin(), nodes.end(), is_output)) Fail("it would remove every output");
  nnet.SetNodes(std::move(nodes));
}

void Rename(ConfigLine &line, Nnet &nnet) {
  const std::string from = nnet.GetNode(line.Require<std::string>("old-name")).name;
  const std::string to = RequireName(line, "new-name");
  std::vector<Node> nodes = nnet.Nodes();
  for (Node &node : nodes) {
    if (node.name == from) node.name = to;
    RenameNode(node.input, from, to);
  }
  nnet.SetNodes(std::move(nodes));
}

/// As EditComponents, for the affine ones, which are named in any error.
void EditAffines(ConfigLine &line, Nnet &nnet, const std::function<bool(int32)> &edit) {
  EditComponents(line, nnet, [&](int32 c) {
    return IsAffine(nnet.GetComponent(c)) &&
           InContext("component " + Quoted(nnet.ComponentName(c)), [&] { return edit(c); });
  });
}

void ApplySvd(ConfigLine &line, Nnet &nnet) {
  const SvdOptions options(line);
  std::map<std::string, Factors> factors;
  EditAffines(line, nnet, [&](int32 c) {
    std::optional<Factors> pair = Factorize(nnet.GetComponent(c), options);
    return pair && factors.emplace(nnet.ComponentName(c), *std::move(pair)).second;
  });
  if (factors.empty()) return;
  nnet = WithFactors(nnet, std::move(factors));
  ConfigLine no_options("");
  RemoveOrphans(no_options, nnet);
}

void ReduceRanks(ConfigLine &line, Nnet &nnet) {
  const auto rank = line.Require<int32>("rank");
  CheckBounds("rank", rank, kPositive);
  EditAffines(line, nnet, [&](int32 c) { return ReduceRank(rank, nnet.GetComponent(c)); });
}

struct Directive {
  std::string_view name;
  void (*apply)(ConfigLine &, Nnet &);
};

constexpr Directive kDirectives[] = {
    {"apply-svd", ApplySvd},
    {"convert-to-fixed-affine", ConvertToFixedAffine},
    {"reduce-rank", ReduceRanks},
    {"remove-orphan-components", RemoveOrphanComponents},
    {"remove-orphan-nodes", RemoveOrphanNodes},
    {"remove-orphans", RemoveOrphans},
    {"remove-output-nodes", RemoveOutputNodes},
    {"rename-node", Rename},
    {"set-dropout-proportion", SetDropoutProportion},
    {"set-learning-rate", SetRate},
    {"set-learning-rate-factor", SetRateFactor},
};

void ApplyDirective(ConfigLine line, Nnet &nnet) {
  if (line.Empty()) return;
  const auto *directive = std::ranges::find(kDirectives, line.FirstWord(), &Directive::name);
  if (directive == std::end(kDirectives))
    Fail("there is no such directive{}",
         DidYouMean(line.FirstWord(), kDirectives, &Directive::name));
  directive->apply(line, nnet);
  line.CheckAllUsed();
}

/// Writes each node and component, and reads it back, so no check can be missed.
void CheckReadable(const Nnet &nnet) {
  for (const Node &node : nnet.Nodes()) {
    InContext(Describe(node), [&] {
      ConfigLine line(ToString(node));
      ParseNode(line);
    });
  }
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    Input input = Input::FromBytes(TokenBytes(true, [&](TokenWriter &writer) {
      writer.WriteToken(nnet.ComponentName(c));
      nnet.GetComponent(c).Write(writer);
    }));
    TokenReader reader(input);
    InContext("component " + Quoted(nnet.ComponentName(c)), [&] {
      reader.ReadToken();
      ReadComponent(reader);
    });
  }
}

/// Acts on the components that have all of `properties`.
void SetTestMode(uint32 properties, bool value, Nnet &nnet) {
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    for (Component *component : Leaves(nnet.GetComponent(c))) {
      bool *test_mode = component->TestMode();
      if (test_mode != nullptr && (component->Properties() & properties) == properties)
        *test_mode = value;
    }
  }
}

}  // namespace

void ChangeNnet(Nnet &nnet, const std::function<void(Nnet &)> &change) {
  Nnet changed = nnet.Copy();
  change(changed);
  CheckReadable(changed);
  nnet = std::move(changed);
}

void ApplyConfig(Input &config, uint64 seed, Nnet &nnet) {
  ChangeNnet(nnet, [&](Nnet &changed) {
    RandomEngine random(seed);
    changed.ApplyConfig(config, random);
    config.Close();
    for (const Node &node : changed.Nodes()) {
      // Building a graph refuses cycles and the like, while the config is still at hand.
      if (node.kind == Node::Kind::kOutput)
        InContext(config.Name(), [&] { BuildGraph(changed, {{node.name}}); });
    }
  });
}

void ApplyEdit(std::string_view directives, Nnet &nnet) {
  if (Trim(directives).empty()) return;
  ChangeNnet(nnet, [&](Nnet &changed) {
    for (const std::string_view line : Split(directives, "\n")) {
      for (const std::string_view edit : Split(line.substr(0, line.find('#')), ";")) {
        InContext("the edit " + Quoted(Trim(edit)),
                  [&] { ApplyDirective(ConfigLine(edit), changed); });
      }
    }
  });
}

void SetBatchNormTestMode(bool test_mode, Nnet &nnet) {
  SetTestMode(kIsBatchNorm, test_mode, nnet);
}
void PrepareForTest(Nnet &nnet) { SetTestMode(0, true, nnet); }

void ScaleNnet(BaseFloat alpha, Nnet &nnet) {
  ChangeNnet(nnet, [&](Nnet &changed) {
    for (int32 c = 0; c < changed.NumComponents(); ++c) changed.GetComponent(c).Scale(alpha);
  });
}

Nnet WeightedSum(ConstVectorView weights, std::span<const std::string> names,
                 const std::function<Nnet(size_t)> &load) {
  Nnet sum = load(0);
  for (int32 c = 0; c < sum.NumComponents(); ++c) sum.GetComponent(c).Scale(weights[0]);
  for (size_t m = 1; m < weights.size(); ++m) {
    const Nnet other = load(m);
    if (other.NumComponents() != sum.NumComponents()) {
      Fail("{}: it has {} components, not {}", names[m], other.NumComponents(),
           sum.NumComponents());
    }
    for (int32 c = 0; c < sum.NumComponents(); ++c) {
      InContext(fmt::format("{}: component {}", names[m], Quoted(other.ComponentName(c))),
                [&] { sum.GetComponent(c).Add(weights[m], other.GetComponent(c)); });
    }
  }
  InContext("the average", [&] { CheckReadable(sum); });
  return sum;
}

}  // namespace nnetkit
