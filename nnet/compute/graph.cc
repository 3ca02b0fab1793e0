#include "nnet/compute/graph.h"

#include <fmt/format.h>

#include <algorithm>

namespace nnetkit {
namespace {

std::string Operation(const Step &step) {
  if (const Component *component = step.GetComponent()) return std::string(component->Type());
  if (const auto *constant = step.As<op::Constant>())
    return fmt::format("constant {}", constant->value);
  if (!step.Is<op::Product>()) return step.Is<op::Copy>() ? "copy" : "input";
  const op::Product &product = *step.As<op::Product>();
  return fmt::format("product{}{}{}{}", product.bias.Empty() ? "" : "+bias",
                     product.relu ? "+relu" : "", product.scale.Size() == 0 ? "" : "+scale",
                     product.has_addend ? "+addend" : "");
}

std::string ToString(const TimeMap &time) {
  if (time.IsFixed()) return fmt::format("{}", time(0));
  if (time.IsShift()) return time.IsIdentity() ? "t" : fmt::format("t{:+}", time.Shift());
  return fmt::format("t{:+}..t{:+}", time.Earliest(), time.Latest());
}

}  // namespace

const Component *Step::GetComponent() const {
  return Is<op::Call>() ? As<op::Call>()->component : nullptr;
}

int32 Step::ComponentIndex() const { return Is<op::Call>() ? As<op::Call>()->index : -1; }

std::optional<Window> Step::GetWindow() const {
  return Is<op::Call>() ? As<op::Call>()->window : std::nullopt;
}

std::optional<int32> Step::StageLength() const {
  return Is<op::Call>() ? As<op::Call>()->stage_length : std::nullopt;
}

int32 Step::InputDim() const {
  int32 sum = 0;
  for (const Part &part : parts) sum += part.dim;
  return sum;
}

Context Graph::ContextOf(int32 axis) const {
  const auto entry = contexts.find(axis);
  return entry == contexts.end() ? Context{} : entry->second;
}

bool Graph::HasStages() const {
  return std::any_of(steps.begin(), steps.end(),
                     [](const Step &step) { return step.StageLength(); });
}

bool Graph::HasLoops() const {
  return std::any_of(groups.begin(), groups.end(),
                     [](const Group &group) { return group.IsLoop(); });
}

int32 InputAxis(const Graph &graph, const Step &step) {
  int32 axis = kInputAxis;
  ForEachRead(step, [&](const Read &read) {
    if (!read.time.IsFixed()) axis = std::max(axis, graph.steps[read.step].axis);
  });
  return axis;
}

std::string ToString(const Graph &graph) {
  std::string text;
  for (const Group &group : graph.groups) {
    if (group.IsLoop()) text += fmt::format("loop with delay {}:\n", group.delay);
    for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
      const Step &step = graph.steps[s];
      text += fmt::format("{}{} [{}] = {}", group.IsLoop() ? "  " : "", step.name, step.dim,
                          Operation(step));
      ForEachRead(step, [&](const Read &read) {
        text += fmt::format(" {}({})", graph.steps[read.step].name, ToString(read.time));
      });
      text += '\n';
    }
  }
  return text;
}

}  // namespace nnetkit
