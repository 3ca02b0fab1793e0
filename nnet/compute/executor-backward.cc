// The backward half of the executor.

#include "cudamatrix/cu-array-pair.h"
#include "cudamatrix/kernels.h"
#include "nnet/compute/executor.h"
#include "nnet/compute/tdnn-layer.h"
#include "nnet/nnet.h"

namespace nnetkit {
namespace {

bool HasGradient(const Step &step, const Gradients &gradients) {
  return step.ComponentIndex() >= 0 && !gradients.empty() &&
         !gradients[step.ComponentIndex()].empty();
}

}  // namespace

Gradients ZeroGradients(Nnet &nnet) {
  Gradients gradients(nnet.NumComponents());
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    for (const CuView parameters : nnet.GetComponent(c).Parameters()) {
      gradients[c].push_back({CuMatrix(parameters.rows, parameters.cols)});
    }
  }
  return gradients;
}

Value Executor::Backward(std::vector<Value> output_derivs, Gradients &gradients,
                         bool want_features_deriv, IndexRange times) {
  deriv_times_ = times;
  assert(options_.backward && graph_.Find<op::Product>() == nullptr);
  MarkWantedDerivatives(gradients, want_features_deriv);
  derivs_.assign(graph_.steps.size(), {});
  for (size_t n = 0; n < output_derivs.size(); ++n)
    derivs_[graph_.outputs[n]] = std::move(output_derivs[n]);
  Value features_deriv;
  for (auto group = graph_.groups.rbegin(); group != graph_.groups.rend(); ++group) {
    const int32 first = group->steps.begin;
    if (!wants_deriv_[first]) continue;
    if (graph_.steps[first].Is<op::Features>()) {
      features_deriv = std::move(Derivative(first));
    } else if (!group->IsLoop()) {
      BackpropSlice(first, 0, std::move(Derivative(first)), gradients);
    } else {
      for (size_t slice = plan_.steps[first].slices.size(); slice-- > 0;) {
        for (int32 s = group->steps.end - 1; s >= first; --s) {
          const IndexRange rows = plan_.steps[s].slices[slice];
          Value deriv = Derivative(s);
          deriv.view = deriv.view.RowRange(rows.begin, rows.Size());
          if (rows.Size() > 0) BackpropSlice(s, slice, std::move(deriv), gradients);
        }
      }
      std::fill_n(derivs_.begin() + first, group->steps.Size(), Value());
    }
  }
  return features_deriv;
}

/// A step's derivative is wanted if it, or anything that it reads, has a gradient to take.
void Executor::MarkWantedDerivatives(const Gradients &gradients, bool want_features_deriv) {
  wants_deriv_.assign(graph_.steps.size(), false);
  for (const Group &group : graph_.groups) {
    bool wanted = false;
    for (int32 s = group.steps.begin; s < group.steps.end; ++s) {
      const Step &step = graph_.steps[s];
      wanted = wanted || HasGradient(step, gradients) ||
               (step.Is<op::Features>() && want_features_deriv);
      ForEachRead(step, [&](const Read &read) { wanted = wanted || wants_deriv_[read.step]; });
    }
    std::fill_n(wants_deriv_.begin() + group.steps.begin, group.steps.Size(), wanted);
  }
}

void Executor::ZeroOutsideTimes(int32 s, size_t slice, CuView deriv) const {
  if (deriv_times_.begin == INT32_MIN && deriv_times_.end == INT32_MAX) return;
  Vector kept;
  for (const Frame &frame : RowsOf(s, slice).frames)
    kept.push_back(frame.t >= deriv_times_.begin && frame.t < deriv_times_.end ? 1 : 0);
  CuVector mask(kept);
  cu::Run(cu::Multiply{deriv, AsColumn(mask.View()), 0, deriv});
}

void Executor::BackpropSlice(int32 s, size_t slice, Value out_deriv, Gradients &gradients) {
  ZeroOutsideTimes(s, slice, out_deriv.view);
  const Step &step = graph_.steps[s];
  if (step.Is<op::Copy>()) return Distribute(s, slice, out_deriv);

  const Trace trace = std::move(traces_[s][slice]);
  const std::span<Gradient> gradient =
      HasGradient(step, gradients) ? gradients[step.ComponentIndex()] : std::span<Gradient>();
  if (!plan_.steps[s].taps.empty()) {
    const TdnnLayer layer(step, plan_, plan_.steps[s]);
    if (!gradient.empty()) layer.AddGradient(trace.in.view, out_deriv.view, gradient);
    const int32 source = step.parts[0].expr.read.step;
    if (!wants_deriv_[source]) return;
    const bool is_first = derivs_[source].owner == nullptr;
    if (is_first) derivs_[source] = Value(trace.in.view.rows, trace.in.view.cols);
    return layer.Backprop(out_deriv.view, is_first ? 0 : 1, derivs_[source].view);
  }

  bool wants_in_deriv = false;
  ForEachRead(
      step, [&](const Read &read) { wants_in_deriv = wants_in_deriv || wants_deriv_[read.step]; });
  Value in_deriv;
  if (wants_in_deriv) {
    const bool in_place = (step.GetComponent()->Properties() & kBackpropInPlace) != 0 &&
                          out_deriv.IsSoleOwner() && step.dim == step.InputDim();
    in_deriv = in_place ? out_deriv : Value(plan_.steps[s].slices[slice].Size(), step.InputDim());
  }
  step.GetComponent()->Backprop({.in_value = trace.in.view,
                                 .out_value = trace.out.view,
                                 .out_deriv = out_deriv.view,
                                 .in_deriv = wants_in_deriv ? &in_deriv.view : nullptr,
                                 .gradient = gradient,
                                 .rows = RowsOf(s, slice),
                                 .training = options_.training,
                                 .memo = trace.memo.get(),
                                 .peers = options_.peers});
  out_deriv = {};
  if (wants_in_deriv) Distribute(s, slice, in_deriv);
}

/// Adds the derivative of a step's input to those of its sources.
void Executor::Distribute(int32 s, size_t slice, const Value &in_deriv) {
  const PlannedStep &planned = plan_.steps[s];
  const IndexRange rows = planned.slices[slice];
  if (rows.Size() == 0) return;
  const std::vector<Part> &parts = graph_.steps[s].parts;
  int32 col = 0;
  for (size_t p = 0; p < planned.parts.size(); col += parts[p++].dim) {
    const CuConstView from = in_deriv.view.ColRange(col, parts[p].dim);
    for (const PlannedRead &planned_read : planned.parts[p]) {
      const auto &[read, map, scatters] = planned_read;
      const int32 source = read->step;
      const bool is_mapped = map.Size() > 0;
      if (!wants_deriv_[source] || (is_mapped && scatters[slice].sources.Size() == 0)) continue;
      // A first term that covers the whole matrix needs no zeros beneath it.
      const int32 source_rows = plan_.steps[source].NumRows();
      const bool sets_all =
          derivs_[source].owner == nullptr && from.cols == graph_.steps[source].dim &&
          (is_mapped ? scatters[slice].targets.Size() == 0 : from.rows == source_rows);
      const bool is_last = parts.size() == 1 && &planned_read == &planned.parts[0].back();
      if (sets_all && is_last && !is_mapped && read->scale == 1 && in_deriv.IsSoleOwner()) {
        derivs_[source] = in_deriv;
        return;
      }
      if (sets_all) derivs_[source] = Value(source_rows, from.cols);
      const BaseFloat beta = sets_all ? 0 : 1;
      const CuView to = Derivative(source).view.ColRange(read->col, from.cols);
      if (is_mapped) {
        const Scatter &scatter = scatters[slice];
        const cu::SparseLines lines = {plan_[scatter.starts], plan_[scatter.sources]};
        cu::Run(cu::MixRows{read->scale, from, lines, plan_[scatter.targets], beta, to});
      } else {
        cu::Run(cu::Axpby{read->scale, from, beta, to.RowRange(rows.begin, rows.Size())});
      }
    }
  }
}

/// A step's derivative, which starts as zeros.
Value &Executor::Derivative(int32 s) {
  if (derivs_[s].owner == nullptr) {
    derivs_[s] = Value(plan_.steps[s].NumRows(), graph_.steps[s].dim, Init::kZero);
  }
  return derivs_[s];
}

}  // namespace nnetkit
