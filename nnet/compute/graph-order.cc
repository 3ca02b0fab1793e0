#include "nnet/compute/graph-order.h"

#include <algorithm>

#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

using Edges = std::vector<std::vector<int32>>;

/// Tarjan's algorithm, without recursion. A strongly connected component comes after all those that
/// it points to.
class StrongComponents {
 public:
  explicit StrongComponents(const Edges &edges)
      : edges_(edges), entered_(edges.size(), kNew), lowest_(edges.size()) {}

  /// The components that `root` reaches, and that no earlier call has given.
  Edges From(int32 root) {
    Edges found;
    if (entered_[root] == kNew) Enter(root);
    while (!path_.empty()) {
      const int32 vertex = path_.back().vertex;
      if (path_.back().next_edge < edges_[vertex].size()) {
        const int32 next = edges_[vertex][path_.back().next_edge++];
        if (entered_[next] == kNew) Enter(next);
        lowest_[vertex] = std::min(lowest_[vertex], entered_[next]);
        continue;
      }
      path_.pop_back();
      if (lowest_[vertex] == entered_[vertex]) {
        found.push_back(Close(vertex));
      } else {
        lowest_[path_.back().vertex] = std::min(lowest_[path_.back().vertex], lowest_[vertex]);
      }
    }
    return found;
  }

 private:
  static constexpr int32 kNew = -1;
  static constexpr int32 kClosed = INT32_MAX;
  struct Visit {
    int32 vertex;
    size_t next_edge;
  };

  void Enter(int32 vertex) {
    entered_[vertex] = lowest_[vertex] = static_cast<int32>(open_.size());
    open_.push_back(vertex);
    path_.push_back({vertex, 0});
  }

  std::vector<int32> Close(int32 first) {
    std::vector<int32> component(open_.begin() + entered_[first], open_.end());
    open_.resize(entered_[first]);
    for (const int32 vertex : component) entered_[vertex] = kClosed;
    return component;
  }

  const Edges &edges_;
  std::vector<int32> entered_;  ///< A vertex's place in `open_`.
  std::vector<int32> lowest_;
  std::vector<int32> open_;
  std::vector<Visit> path_;
};

Edges Sources(const Graph &graph, const auto &counts) {
  Edges edges(graph.steps.size());
  for (size_t s = 0; s < edges.size(); ++s) {
    ForEachRead(graph.steps[s], [&](const Read &read) {
      if (counts(read)) edges[s].push_back(read.step);
    });
  }
  return edges;
}

/// Each step's place in an order that respects the reads without a delay.
std::vector<int32> UndelayedRanks(const Graph &graph, const Edges &groups) {
  const Edges edges = Sources(graph, [](const Read &read) { return read.time.IsIdentity(); });
  StrongComponents components(edges);
  std::vector<int32> ranks(edges.size());
  int32 rank = 0;
  for (const std::vector<int32> &group : groups) {
    for (const int32 root : group) {
      for (const std::vector<int32> &cycle : components.From(root)) {
        const int32 s = cycle[0];
        if (cycle.size() > 1 || std::count(edges[s].begin(), edges[s].end(), s) > 0) {
          Fail("node {} depends on itself, in a cycle without a time offset",
               Quoted(graph.steps[s].name));
        }
        ranks[s] = rank++;
      }
    }
  }
  return ranks;
}

int32 LoopDelay(const Graph &graph, const Group &group) {
  int32 delay = 0;
  for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
    const Step &step = graph.steps[s];
    ForEachRead(step, [&](const Read &read) {
      if (!group.Holds(read.step)) return;
      if (step.GetWindow() || step.StageLength() || !read.time.IsShift()) {
        Fail("node {} is in a loop, where only Offset may move in time", Quoted(step.name));
      }
      const int32 shift = read.time.Shift();
      if (int64{shift} * delay < 0) {
        Fail("node {} is in a loop that reads both earlier and later frames", Quoted(step.name));
      }
      if (shift != 0 && (delay == 0 || std::abs(shift) < std::abs(delay))) delay = shift;
    });
  }
  return delay;
}

std::string DescribeAxis(int32 axis) {
  return axis == kInputAxis ? "the input's frames" : fmt::format("a stage of {} row(s)", axis);
}

/// The one axis of all that the group reads from outside itself.
int32 SourceAxis(const Graph &graph, const Group &group) {
  int32 axis = kAnyAxis;
  for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
    ForEachRead(graph.steps[s], [&](const Read &read) {
      const int32 source = graph.steps[read.step].axis;
      if (group.Holds(read.step) || read.time.IsFixed() || source == kAnyAxis) return;
      if (axis != kAnyAxis && axis != source) {
        Fail("node {} mixes {} with {}; ReplaceIndex(..., t, 0) broadcasts one over the other",
             Quoted(graph.steps[s].name), DescribeAxis(axis), DescribeAxis(source));
      }
      axis = source;
    });
  }
  return axis;
}

void AssignAxes(Graph &graph, const Group &group) {
  const int32 axis = SourceAxis(graph, group);
  for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
    Step &step = graph.steps[s];
    const bool is_input = step.Is<op::Features>() || step.Is<op::Ivector>();
    const bool needs_axis = is_input || (graph.IsOutput(s) && axis == kAnyAxis);
    step.axis = step.StageLength().value_or(needs_axis ? kInputAxis : axis);
  }
}

/// The reach of a read's source, given the reach of the step that reads.
Context Extended(Context reach, const Step &step, const Read &read) {
  const Window window = step.GetWindow().value_or(Window{});
  const int64 left = int64{reach.left} + window.left + window.period - 1 - read.time.Earliest();
  const int64 right = int64{reach.right} + window.right + read.time.Latest();
  if (std::max(std::abs(left), std::abs(right)) > int64{2} * kMaxTimeOffset) {
    Fail("node {} needs a context of {} frames, which exceeds the limit of {}", Quoted(step.name),
         std::max(std::abs(left), std::abs(right)), 2 * kMaxTimeOffset);
  }
  return {static_cast<int32>(left), static_cast<int32>(right)};
}

}  // namespace

void OrderSteps(Graph &graph) {
  const Edges sources = Sources(graph, [](const Read &) { return true; });
  StrongComponents components(sources);
  Edges groups;
  for (const int32 output : graph.outputs) {
    std::ranges::move(components.From(output), std::back_inserter(groups));
  }
  const std::vector<int32> ranks = UndelayedRanks(graph, groups);

  std::vector<Step> ordered;
  std::vector<int32> new_index(graph.steps.size());
  graph.groups.clear();
  for (std::vector<int32> &group : groups) {
    std::sort(group.begin(), group.end(), [&](int32 a, int32 b) { return ranks[a] < ranks[b]; });
    const auto begin = static_cast<int32>(ordered.size());
    for (const int32 s : group) {
      new_index[s] = static_cast<int32>(ordered.size());
      ordered.push_back(std::move(graph.steps[s]));
    }
    graph.groups.push_back({{begin, static_cast<int32>(ordered.size())}});
  }
  graph.steps = std::move(ordered);
  for (int32 &output : graph.outputs) output = new_index[output];
  for (Step &step : graph.steps)
    ForEachRead(step, [&](Read &read) { read.step = new_index[read.step]; });
  for (Group &group : graph.groups) {
    group.delay = LoopDelay(graph, group);
    AssignAxes(graph, group);
  }
  for (const int32 output : graph.outputs) {
    if (graph.steps[output].axis == graph.Output().axis) continue;
    Fail("the outputs {} and {} have different numbers of rows", Quoted(graph.Output().name),
         Quoted(graph.steps[output].name));
  }
}

std::vector<Context> Reaches(const Graph &graph) {
  std::vector<Context> reaches(graph.steps.size());
  for (auto group = graph.groups.rbegin(); group != graph.groups.rend(); ++group) {
    const auto for_each_read = [&](const auto &visit) {
      for (int32 s = group->steps.begin; s < group->steps.end; ++s) {
        ForEachRead(graph.steps[s], [&](const Read &read) { visit(graph.steps[s], read); });
      }
    };
    Context reach;
    for (int32 s = group->steps.begin; s < group->steps.end; ++s) reach = Widest(reach, reaches[s]);
    for_each_read([&](const Step &step, const Read &read) {
      if (group->Holds(read.step)) reach = Widest(reach, Extended(reach, step, read));
    });
    std::fill_n(reaches.begin() + group->steps.begin, group->steps.Size(), reach);
    for_each_read([&](const Step &step, const Read &read) {
      if (group->Holds(read.step)) return;
      reaches[read.step] = Widest(reaches[read.step], Extended(reach, step, read));
    });
  }
  return reaches;
}

int32 TotalReach(const Graph &graph) {
  Context total;
  for (const Context &reach : Reaches(graph)) total = Widest(total, reach);
  return total.left + total.right;
}

}  // namespace nnetkit
