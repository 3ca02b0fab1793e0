// The forward half of the executor.

#include "nnet/compute/executor.h"

#include "cudamatrix/kernels.h"
#include "matrix/error.h"
#include "matrix/text.h"
#include "nnet/compute/seeds.h"
#include "nnet/compute/tdnn-layer.h"
#include "nnet/nnet.h"

namespace nnetkit {

Executor::Executor(const Graph &graph, const Plan &plan, Options options,
                   std::span<const uint64> seeds)
    : graph_(graph),
      plan_(plan),
      options_(options),
      values_(graph.steps.size()),
      last_reader_(graph.steps.size()),
      traces_(graph.steps.size()),
      seeds_(graph.steps.size()) {
  for (int32 s = 0; s < graph.NumSteps(); ++s) {
    const Step &step = graph.steps[s];
    ForEachRead(step, [&](const Read &read) { last_reader_[read.step] = s; });
    if (step.GetComponent() == nullptr) continue;
    if (options.training || options.backward) traces_[s].resize(plan.steps[s].slices.size());
    const uint64 node_seed = seeds.empty() ? 0 : SeedOf(step.name);
    for (const uint64 seed : seeds) seeds_[s].push_back(MixSeeds(seed, node_seed));
  }
}

std::vector<Value> Executor::Forward(const Value &features, const Value &ivectors, Carry *carry) {
  carry_ = carry;
  for (const Group &group : graph_.groups) {
    const Step &step = graph_.steps[group.steps.begin];
    if (step.Is<op::Features>() || step.Is<op::Ivector>()) {
      values_[group.steps.begin] = step.Is<op::Features>() ? features : ivectors;
    } else {
      RunGroup(group);
    }
  }
  std::vector<Value> outputs;
  for (const int32 s : graph_.outputs) outputs.push_back(std::move(values_[s]));
  return outputs;
}

void Executor::RunGroup(const Group &group) {
  const int32 first = group.steps.begin;
  const Step &step = graph_.steps[first];
  const PlannedStep &planned = plan_.steps[first];
  const bool may_share = !group.IsLoop() && planned.known_rows == 0;
  if (!planned.taps.empty()) {
    const Value &source = traces_[first][0].in = values_[step.parts[0].expr.read.step];
    values_[first] = Value(planned.NumRows(), step.dim);
    TdnnLayer(step, plan_, planned).Propagate(source.view, values_[first].view);
    return ReleaseSourcesOf(group);
  }
  if (may_share && (step.Is<op::Copy>() || step.Is<op::Call>())) {
    Value in = AssembledInput(first, planned.slices[0]);
    ReleaseSourcesOf(group);
    if (step.Is<op::Copy>()) {
      values_[first] = std::move(in);
      return SaveKeptRows(first);
    }
    const uint32 properties = step.GetComponent()->Properties();
    const bool in_place = (properties & kPropagateInPlace) != 0 && in.IsSoleOwner() &&
                          step.dim == in.view.cols &&
                          !(options_.backward && (properties & kBackpropNeedsInput) != 0);
    values_[first] = in_place ? in : Value(planned.NumRows(), step.dim);
    RunComponent(first, 0, in, values_[first]);
    return SaveKeptRows(first);
  }

  for (int32 s = first; s < group.steps.end; ++s) {
    values_[s] =
        group.IsLoop() ? Value(plan_.steps[s].NumRows(), graph_.steps[s].dim) : NewValue(s);
    if (const int32 rows = plan_.steps[s].known_rows; rows > 0)
      carry_->Load(s, values_[s].view.RowRange(0, rows));
  }
  for (size_t slice = 0; slice < planned.slices.size(); ++slice) {
    for (int32 s = first; s < group.steps.end; ++s) RunSlice(s, slice);
  }
  for (int32 s = first; s < group.steps.end; ++s) SaveKeptRows(s);
  ReleaseSourcesOf(group);
}

/// Whether step `s` is a large product that is the last to read its bypass, and reads it only as
/// that.
bool Executor::MayOverwriteBypass(int32 s) const {
  constexpr int32 kFewestRows = 128;
  const Step &step = graph_.steps[s];
  const auto *product = step.As<op::Product>();
  if (product == nullptr || !product->has_addend || product->convolution ||
      plan_.steps[s].NumRows() < kFewestRows || plan_.steps[s].known_rows > 0 ||
      !product->weights->MayOverwriteAddend() || product->bf16.addend != product->bf16.out)
    return false;
  const int32 bypass = step.parts.back().expr.read.step;
  int32 reads = 0;
  ForEachRead(step, [&](const Read &read) { reads += read.step == bypass ? 1 : 0; });
  return reads == 1 && last_reader_[bypass] == s && graph_.steps[bypass].dim == step.dim;
}

/// The matrix of a step outside a loop. A product takes that of its bypass if it can, starting
/// early enough that no row is written before it has been read. So a bypass gets spare rows in
/// front.
Value Executor::NewValue(int32 s) const {
  constexpr int32 kSpareRows = 96;
  const int32 rows = plan_.steps[s].NumRows(), dim = graph_.steps[s].dim;
  if (MayOverwriteBypass(s)) {
    const PlannedRead &read = plan_.steps[s].parts.back()[0];
    const Value &bypass = values_[read.read->step];
    const CuSpan<const int32> map = plan_[read.rows];
    int32 lead = 0, lag = 0;
    for (int32 r = 0; r < map.size; ++r) {
      lead = std::max(lead, map[r] == kNoRow ? INT32_MAX : r - map[r]);
      lag = std::max(lag, map[r] - r);
    }
    if (bypass.IsSoleOwner() && bypass.owner->NumCols() == dim && lag <= kSpareRows &&
        int64{lead} * dim <= bypass.view.data - bypass.owner->View().data) {
      Value value = bypass;
      value.view = {bypass.view.data - int64{lead} * dim, rows, dim, dim};
      return value;
    }
  }
  const int32 spare = MayOverwriteBypass(last_reader_[s]) ? kSpareRows : 0;
  Value value(spare + rows, dim);
  value.view = value.view.RowRange(spare, rows);
  return value;
}

/// Writes into the step's matrix, which exists already.
void Executor::RunSlice(int32 s, size_t slice) {
  const Step &step = graph_.steps[s];
  const IndexRange rows = plan_.steps[s].slices[slice];
  const IndexRange out_rows = OutputRows(s, slice);
  if (out_rows.Size() == 0) return;
  Value out = values_[s];
  out.view = out.view.RowRange(plan_.steps[s].known_rows + out_rows.begin, out_rows.Size());
  if (step.Is<op::Constant>()) cu::Run(cu::Fill{step.As<op::Constant>()->value, out.view});
  if (step.Is<op::Copy>()) Assemble(s, rows, out.view);
  if (step.Is<op::Product>()) RunProduct(s, rows, out.view);
  if (step.Is<op::Call>()) RunComponent(s, slice, AssembledInput(s, rows), out);
}

void Executor::RunProduct(int32 s, IndexRange rows, CuView out) const {
  const Step &step = graph_.steps[s];
  const op::Product &product = *step.As<op::Product>();
  std::vector<MappedRows> taps;
  for (size_t p = 0; p < step.parts.size(); ++p) {
    taps.push_back(Operand(plan_.steps[s].parts[p][0], step.parts[p].dim, rows));
  }
  cu::Epilogue epilogue{product.bias, product.relu, product.scale, product.offset};
  if (product.has_addend) {
    epilogue.addend = taps.back();
    epilogue.addend_scale = plan_.steps[s].parts.back()[0].read->scale;
    taps.pop_back();
  }
  const cu::Product kernel = {
      taps, product.weights->View(), product.weights.get(), epilogue, out, product.bf16};
  product.convolution ? product.convolution->Run(kernel) : cu::Run(kernel);
}

void Executor::RunComponent(int32 s, size_t slice, const Value &in, const Value &out) {
  const Step &step = graph_.steps[s];
  Trace *trace = traces_[s].empty() ? nullptr : &traces_[s][slice];
  Rows rows = RowsOf(s, slice);
  std::vector<Frame> at_true_times;
  if (carry_ != nullptr) {
    if (carry_->Pool(s, plan_.steps[s], in.view, out.view)) return;
    for (const auto [n, t] : rows.frames) at_true_times.push_back({n, t + carry_->Origin(n)});
    rows.frames = at_true_times;
  }
  try {
    step.GetComponent()->Propagate({.in = in.view,
                                    .out = out.view,
                                    .rows = rows,
                                    .training = options_.training,
                                    .memo = trace != nullptr ? &trace->memo : nullptr,
                                    .peers = options_.peers});
  } catch (const SequenceError &error) {
    throw SequenceError(error.Sequence(),
                        fmt::format("node {}: {}", Quoted(step.name), error.what()));
  }
  if (!options_.backward) return;
  if ((step.GetComponent()->Properties() & kBackpropNeedsInput) != 0) trace->in = in;
  if ((step.GetComponent()->Properties() & kBackpropNeedsOutput) != 0) trace->out = out;
}

MappedRows Executor::Operand(const PlannedRead &read, int32 dim, IndexRange rows) const {
  const CuConstView source = values_[read.read->step].view.ColRange(read.read->col, dim);
  if (read.rows.Size() == 0) return {source.RowRange(rows.begin, rows.Size())};
  return {source, plan_[read.rows].Range(rows.begin, rows.Size())};
}

/// The step's only read, if its input is just a view of that source.
const PlannedRead *Executor::PlainRead(int32 s) const {
  const auto &parts = plan_.steps[s].parts;
  if (parts.size() != 1 || parts[0].size() != 1) return nullptr;
  return parts[0][0].rows.Size() == 0 && parts[0][0].read->scale == 1 ? parts[0].data() : nullptr;
}

Value Executor::AssembledInput(int32 s, IndexRange rows) const {
  const int32 dim = graph_.steps[s].InputDim();
  if (const PlannedRead *plain = PlainRead(s)) {
    Value in = values_[plain->read->step];
    in.view = in.view.ColRange(plain->read->col, dim).RowRange(rows.begin, rows.Size());
    return in;
  }
  // In training, a bypass is added to the other term's matrix, if nothing else needs that.
  if (const auto &parts = plan_.steps[s].parts;
      options_.backward && parts.size() == 1 && parts[0].size() == 2) {
    const PlannedRead &bypass = parts[0][0], &other = parts[0][1];
    const int32 source = other.read->step;
    const Value &sum = values_[source];
    if (other.rows.Size() == 0 && other.read->scale == 1 && last_reader_[source] == s &&
        source != bypass.read->step && sum.IsSoleOwner() && plan_.steps[s].slices.size() == 1 &&
        sum.view.rows == rows.Size() && sum.view.cols == dim) {
      cu::Run(cu::CopyRows{bypass.read->scale, Operand(bypass, dim, rows), 1, sum.view});
      return sum;
    }
  }
  Value in(rows.Size(), dim);
  Assemble(s, rows, in.view);
  return in;
}

void Executor::Assemble(int32 s, IndexRange rows, CuView into) const {
  if (into.Empty()) return;
  const std::vector<Part> &parts = graph_.steps[s].parts;
  int32 col = 0;
  for (size_t p = 0; p < parts.size(); col += parts[p++].dim) {
    BaseFloat beta = 0;
    for (const PlannedRead &read : plan_.steps[s].parts[p]) {
      cu::Run(cu::CopyRows{.alpha = read.read->scale,
                           .in = Operand(read, parts[p].dim, rows),
                           .beta = std::exchange(beta, 1.0f),
                           .out = into.ColRange(col, parts[p].dim)});
    }
  }
}

void Executor::SaveKeptRows(int32 s) const {
  if (const IndexList kept = plan_.steps[s].kept; kept.Size() > 0)
    carry_->Save(s, {values_[s].view, plan_[kept]});
}

void Executor::ReleaseSourcesOf(const Group &group) {
  for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
    ForEachRead(graph_.steps[s], [&](const Read &read) {
      if (last_reader_[read.step] == s) values_[read.step] = {};
    });
  }
}

IndexRange Executor::OutputRows(int32 s, size_t slice) const {
  const PlannedStep &planned = plan_.steps[s];
  if (planned.slices.size() > 1) return planned.slices[slice];
  return {0, static_cast<int32>(planned.frames.size())};
}

Rows Executor::RowsOf(int32 s, size_t slice) const {
  const PlannedStep &planned = plan_.steps[s];
  const IndexRange rows = OutputRows(s, slice);
  return {std::span(planned.frames).subspan(rows.begin, rows.Size()), planned.ranges,
          planned.device_ranges, seeds_[s]};
}

void Executor::StoreStats(Nnet &nnet) const {
  for (size_t s = 0; s < traces_.size(); ++s) {
    const Step &step = graph_.steps[s];
    for (const Trace &trace : traces_[s]) {
      if (trace.memo == nullptr || (step.GetComponent()->Properties() & kStoresStats) == 0)
        continue;
      nnet.GetComponent(step.ComponentIndex()).StoreStats(*trace.memo);
    }
  }
}

}  // namespace nnetkit
