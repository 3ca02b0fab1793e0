// LSTMs and output-gate GRUs. The "fast" ones compute a cell in one component; the others spell it
// out in sigmoids and products. In the formulas, ' marks a value from `delay` frames away.

#include <array>
#include <cstdlib>

#include "nnet/xconfig/layer.h"

namespace nnetkit::xconfig {
namespace {

/// As Layer::Size, but 0 also asks for the usual size.
int64 ProjectionSize(Layer &layer, std::string_view key, int64 usual) {
  return layer.Get(key, 0) == 0 ? usual : layer.Size(key, usual);
}

/// What the recurrent layers share: sizes, and the parts that depend on nothing else.
struct Cell {
  /// A projected cell's output is narrower than the cell, and only its first columns recur.
  Cell(Layer &layer, bool projected)
      : layer(layer),
        x(layer.Input()),
        dim(projected ? layer.Size("cell-dim") : layer.Size("cell-dim", x.dim)),
        recurrent_dim(projected ? ProjectionSize(layer, "recurrent-projection-dim", dim / 4) : dim),
        output_dim(
            recurrent_dim +
            (projected ? ProjectionSize(layer, "non-recurrent-projection-dim", recurrent_dim) : 0)),
        delay(layer.Get("delay", -1)) {
    if (delay == 0) Fail("delay must not be 0");
    if (recurrent_dim == 0) Fail("recurrent-projection-dim is needed when cell-dim is below 4");
  }

  /// A node's value `delay` frames away, or zeros at the start.
  Signal Before(const Signal &signal) const { return IfDefined(Offset(signal, delay)); }
  Signal Before(std::string_view node, int64 width) const { return Before(layer.Own(node, width)); }

  /// Limits the derivatives that flow back through time. An LSTM's may also make the state decay.
  Part Truncation(int64 width, bool decays) const {
    const int64 frames = std::abs(int64{delay});
    const double time = decays ? layer.Get("decay-time", -1.0) : -1;
    if (time >= 0 && time <= static_cast<double>(frames)) {
      Fail("decay-time must be more than the delay of {} frames, got {}", frames, time);
    }
    return SameDim(
        "BackpropTruncation", width,
        layer.Pass({"clipping-threshold=30", "zeroing-threshold=15", "zeroing-interval=20"}) +
            Option("recurrence-interval", frames) +
            Option("scale", time < 0 ? 1 : 1 - (static_cast<double>(frames) / time)));
  }

  Part Squash(std::string_view type) const {
    return SameDim(type, dim,
                   Option("self-repair-scale", layer.Get("self-repair-scale-nonlinearity", 1e-5)));
  }

  /// One weight for each cell. They start as standard Gaussian values, unless the options differ.
  Part Diagonal(const std::string &more) const {
    std::string options = layer.PassList("ng-per-element-scale-options", "max-change=0.75");
    if (options.find("param-") == std::string::npos) options += " param-mean=0 param-stddev=1";
    return SameDim("NaturalGradientPerElementScale", dim, options + more);
  }

  Part Product() const { return Mapping("ElementwiseProduct", 2 * dim, dim); }

  /// Defines the component that drops the values of gates, if the line asks for it.
  void DefineDropout(std::string_view per_frame) {
    const std::string options = layer.Pass({"dropout-proportion", per_frame});
    drops = layer.Get("dropout-proportion", -1.0) != -1;
    if (drops) layer.Define(".dropout", SameDim("Dropout", dim, options));
  }

  /// The node NAME_t: the sigmoid NAME of `sum`, and then any dropout.
  Signal Gate(const std::string &name, const Signal &sum, std::string_view undropped) const {
    if (!drops) return layer.Use(name + "_t", name, sum);
    return layer.Use(name + "_t", ".dropout", layer.Use(name + std::string(undropped), name, sum));
  }

  Layer &layer;
  Signal x;
  int64 dim;
  int64 recurrent_dim;
  int64 output_dim;
  int32 delay;
  bool drops = false;
};

Signal NormalizedIfAsked(Layer &layer, const Signal &y) {
  if (!layer.TypeHas("batchnorm")) return y;
  return layer.Renamed(y.text).Apply("_batchnorm", SameDim("BatchNorm", y.dim), y);
}

/// With gates i, f and o from (x, r') and a peephole at the cell:
///   c = f c' + i tanh(W (x, r')),   m = o tanh(c),   r = m, or a part of its projection.
Signal Lstm(Layer &layer) {
  const bool projected = layer.TypeHas("lstmp");
  Cell cell(layer, projected);
  const std::string decay = layer.Pass({"l2-regularize"});
  const std::string update = layer.PassList("ng-affine-options", "max-change=0.75") + decay;
  const Signal xr = Append({cell.x, cell.Before(".r_t", cell.recurrent_dim)});
  const std::array<std::string, 3> gates = {"i", "f", "o"};

  for (const std::string &gate : gates) {
    layer.Define(".W_" + gate + ".xr", Affine(xr.dim, cell.dim, update));
    layer.Define(".w_" + gate + ".c", cell.Diagonal(decay));
  }
  layer.Define(".W_c.xr", Affine(xr.dim, cell.dim, update));
  for (const std::string &gate : gates) layer.Define("." + gate, cell.Squash("Sigmoid"));
  for (const auto *name : {".g", ".h"}) layer.Define(name, cell.Squash("Tanh"));
  if (projected) cell.DefineDropout("dropout-per-frame=false");
  for (const auto *name : {".c1", ".c2", ".m"}) layer.Define(name, cell.Product());
  layer.Define(".c", cell.Truncation(cell.dim, true));
  if (projected) layer.Define(".W_rp.m", Affine(cell.dim, cell.output_dim, update));
  layer.Define(".r", cell.Truncation(cell.recurrent_dim, true));

  const auto own = [&](std::string_view node) { return layer.Own(node, cell.dim); };
  const Signal c = layer.Use(".c_t", ".c", Sum(own(".c1_t"), own(".c2_t")));
  for (const std::string &gate : gates) {
    const Signal mapped = layer.Use("." + gate + "1_t", ".W_" + gate + ".xr", xr);
    const Signal peeped =
        layer.Use("." + gate + "2_t", ".w_" + gate + ".c", gate == "o" ? c : cell.Before(c));
    cell.Gate("." + gate, Sum(mapped, peeped), "_t_predrop");
  }
  const Signal h = layer.Use(".h_t", ".h", c);
  const Signal g = layer.Use(".g_t", ".g", layer.Use(".g1_t", ".W_c.xr", xr));
  layer.Use(".c1_t", ".c1", Append({own(".f_t"), cell.Before(c)}));
  layer.Use(".c2_t", ".c2", Append({own(".i_t"), g}));
  Signal y = layer.Use(".m_t", ".m", Append({own(".o_t"), h}));
  if (projected) y = layer.Use(".rp_t", ".W_rp.m", y);
  layer.Use(".r_t", ".r", projected ? layer.Columns(".r_t_preclip", y, 0, cell.recurrent_dim) : y);
  return NormalizedIfAsked(layer, y);
}

Part LstmNonlinearity(const Cell &cell, const std::string &options) {
  return {"LstmNonlinearity",
          Option("cell-dim", cell.dim) + options +
              cell.layer.PassList("lstm-nonlinearity-options", "max-change=0.75") +
              cell.layer.Pass({"l2-regularize"}),
          2 * cell.dim};
}

/// From the gates' inputs to m, with (c, m) fed back as c_trunc and m_trunc.
Signal UnprojectedCore(const Cell &cell, const Signal &gates) {
  Layer &layer = cell.layer;
  const Signal cm = layer.Apply(".lstm_nonlin", LstmNonlinearity(cell, ""),
                                Append({gates, cell.Before(".c_trunc", cell.dim)}));
  Signal m = layer.Columns(".m", cm, cell.dim, cell.dim);
  const Signal state = layer.Apply(".cm_trunc", cell.Truncation(cm.dim, true), cm);
  layer.Columns(".c_trunc", state, 0, cell.dim);
  layer.Columns(".m_trunc", state, cell.dim, cell.dim);
  return m;
}

std::string FastUpdate(Layer &layer) {
  return layer.PassList("ng-affine-options", "max-change=1.5") + layer.Pass({"l2-regularize"});
}

Signal FastLstm(Layer &layer) {
  const Cell cell(layer, false);
  const Signal xm = Append({cell.x, cell.Before(".m_trunc", cell.dim)});
  const Signal gates = layer.Apply(".W_all", Affine(xm.dim, 4 * cell.dim, FastUpdate(layer)), xm);
  return NormalizedIfAsked(layer, UnprojectedCore(cell, gates));
}

/// A fast LSTM whose one large matrix is factored through a bottleneck.
Signal Lstmb(Layer &layer) {
  const Cell cell(layer, false);
  const Signal m = Scale(layer.Get("self-scale", 1.0), layer.Own(".m_trunc", cell.dim));
  Signal y = Append({cell.x, cell.Before(m)});
  const std::string narrowing = layer.Pass({"orthonormal-constraint=1"}) +
                                layer.PassList("ng-affine-options", "max-change=1.5");
  y = layer.Apply(".W_all_a", Mapping("Linear", y.dim, layer.Size("bottleneck-dim"), narrowing), y);
  y = layer.Apply(".W_all_b", Mapping("Linear", y.dim, 4 * cell.dim, FastUpdate(layer)), y);
  y = layer.Apply(".W_all_b_so", SameDim("ScaleAndOffset", y.dim, " max-change=0.75"), y);
  y = UnprojectedCore(cell, y);
  return layer.Apply(".m_batchnorm", SameDim("BatchNorm", y.dim), y);
}

Signal FastLstmp(Layer &layer) {
  const Cell cell(layer, true);
  const bool drops = layer.Get("dropout-proportion", -1.0) != -1;
  const Signal xr = Append({cell.x, cell.Before(".r_trunc", cell.recurrent_dim)});
  std::vector inputs = {layer.Apply(".W_all", Affine(xr.dim, 4 * cell.dim, FastUpdate(layer)), xr),
                        cell.Before(".c_trunc", cell.dim)};
  layer.Define(".lstm_nonlin", LstmNonlinearity(cell, Option("use-dropout", drops)));
  layer.Define(".cr_trunc", cell.Truncation(cell.dim + cell.recurrent_dim, true));
  if (drops) {
    // A mask for each of the three gates. It reads nothing, but a node must name some input.
    const Part mask{"DropoutMask", " output-dim=3" + layer.Pass({"dropout-proportion"}), 3};
    inputs.push_back(layer.Apply(".dropout_mask", mask, layer.Own(".dropout_mask", 3)));
  }
  layer.Define(".W_rp", Affine(cell.dim, cell.output_dim, FastUpdate(layer)));

  const Signal cm = layer.Use(".lstm_nonlin", ".lstm_nonlin", Append(inputs));
  const Signal c = layer.Columns(".c", cm, 0, cell.dim);
  const Signal y = layer.Use(".rp", ".W_rp", layer.Columns(".m", cm, cell.dim, cell.dim));
  const Signal r = layer.Columns(".r", y, 0, cell.recurrent_dim);
  const Signal state = layer.Use(".cr_trunc", ".cr_trunc", Append({c, r}));
  layer.Columns(".c_trunc", state, 0, cell.dim);
  layer.Columns(".r_trunc", state, cell.dim, cell.recurrent_dim);
  return NormalizedIfAsked(layer, y);
}

/// With gates z and o from (x, s'):
///   y = (1 - z) tanh(W x + w y') + z y',   output = P (o y),   s = a part of the output.
/// The "norm" types normalise the output over the minibatch, and s within its frame.
Signal Opgru(Layer &layer) {
  const bool normalized = layer.TypeHas("norm");
  Cell cell(layer, true);
  const std::string update = layer.PassList("ng-affine-options", "max-change=0.75") +
                             (normalized ? layer.Pass({"l2-regularize"}) : "");
  const Signal xs = Append({cell.x, cell.Before(".s_t", cell.recurrent_dim)});
  const Signal y_before = cell.Before(".y_t", cell.dim);

  for (const auto *name : {".W_z.xs_z", ".W_z.xs_o"}) {
    layer.Define(name, Affine(xs.dim, cell.dim, update));
  }
  layer.Define(".W_h.UW", Affine(cell.x.dim, cell.dim, update));
  layer.Define(".W_h.UW_elementwise", cell.Diagonal(""));
  for (const auto *name : {".z", ".o"}) layer.Define(name, cell.Squash("Sigmoid"));
  layer.Define(".h", cell.Squash("Tanh"));
  for (const auto *name : {".o1", ".y1", ".y2"}) layer.Define(name, cell.Product());
  layer.Define(".y", SameDim("NoOp", cell.dim));
  if (normalized) cell.DefineDropout("dropout-per-frame=true");
  layer.Define(".W_s.ys", Affine(cell.dim, cell.output_dim, update));
  layer.Define(".s_r", cell.Truncation(cell.recurrent_dim, false));
  if (normalized) {
    layer.Define(".batchnorm", SameDim("BatchNorm", cell.output_dim));
    layer.Define(".renorm", SameDim("Normalize", cell.recurrent_dim));
  }

  const Signal z = cell.Gate(".z", layer.Use(".z_t_pre", ".W_z.xs_z", xs), "_predrop_t");
  const Signal o = cell.Gate(".o", layer.Use(".o_t_pre", ".W_z.xs_o", xs), "_predrop_t");
  const Signal mapped = layer.Use(".h_t_pre", ".W_h.UW", cell.x);
  const Signal h =
      layer.Use(".h_t", ".h", Sum(mapped, layer.Use(".h_t_pre2", ".W_h.UW_elementwise", y_before)));
  const Signal one{fmt::format("Const(1, {})", cell.dim), cell.dim};
  const Signal fresh = layer.Use(".y1_t", ".y1", Append({h, Sum(Scale(-1, z), one)}));
  const Signal y =
      layer.Use(".y_t", ".y", Sum(fresh, layer.Use(".y2_t", ".y2", Append({y_before, z}))));
  const Signal projected = layer.Use(normalized ? ".sn_nobatchnorm_t" : ".sn_t", ".W_s.ys",
                                     layer.Use(".y_o_t", ".o1", Append({o, y})));
  Signal output = normalized ? layer.Use(".sn_t", ".batchnorm", projected) : projected;
  const Signal s = layer.Columns(".s_t_preclip", projected, 0, cell.recurrent_dim);
  layer.Use(".s_t", ".s_r", normalized ? layer.Use(".s_t_preclip_renorm", ".renorm", s) : s);
  return output;
}

/// As Opgru, with the cell in one component, and y under the name c.
Signal FastOpgru(Layer &layer) {
  const bool normalized = layer.TypeHas("norm");
  Cell cell(layer, true);
  const std::string update = layer.PassList("ng-affine-options", "max-change=0.75");
  const Signal xs = Append({cell.x, cell.Before(".s_t", cell.recurrent_dim)});
  layer.Ignore({"ng-per-element-scale-options"});

  for (const auto *name : {".W_z.xs", ".W_o.xs"})
    layer.Define(name, Affine(xs.dim, cell.dim, update));
  layer.Define(".W_hpart.x", Affine(cell.x.dim, cell.dim, update));
  for (const auto *name : {".z", ".o"}) layer.Define(name, cell.Squash("Sigmoid"));
  if (normalized) cell.DefineDropout("dropout-per-frame=true");
  const std::string options =
      Option("cell-dim", cell.dim) + layer.PassList("gru-nonlinearity-options", "max-change=0.75");
  layer.Define(".gru_nonlin", {"OutputGruNonlinearity", options, 2 * cell.dim});

  const Signal z = cell.Gate(".z", layer.Use(".z_t_pre", ".W_z.xs", xs), "_t_predrop");
  const Signal o = cell.Gate(".o", layer.Use(".o_t_pre", ".W_o.xs", xs), "_t_predrop");
  const Signal mapped = layer.Use(".hpart_t", ".W_hpart.x", cell.x);
  const Signal hc =
      layer.Use(".gru_nonlin_t", ".gru_nonlin", Append({z, mapped, cell.Before(".c_t", cell.dim)}));
  const Signal c = layer.Columns(".c_t", hc, cell.dim, cell.dim);
  const Signal gated = layer.Apply(".cdoto", cell.Product(), Append({c, o}));
  layer.Define(".W_y.cdoto", Affine(cell.dim, cell.output_dim, update));
  Signal y = layer.Use(normalized ? ".y_t_tmp" : ".y_t", ".W_y.cdoto", gated);

  Signal s = layer.Columns(normalized ? ".s_t_pre" : ".s_t_preclip", y, 0, cell.recurrent_dim);
  if (normalized) {
    layer.Define(".renorm", SameDim("Normalize", s.dim));
    s = layer.Use(".s_t_renorm", ".renorm", s);
  }
  layer.Define(".s_r", cell.Truncation(s.dim, false));
  layer.Use(".s_t", ".s_r", s);
  if (!normalized) return y;
  layer.Define(".batchnorm", SameDim("BatchNorm", y.dim));
  return layer.Use(".y_t", ".batchnorm", y);
}

constexpr auto kRecurrentTypes = std::to_array<LayerType>({
    {"lstm-layer", Lstm},
    {"lstmp-layer", Lstm},
    {"lstmp-batchnorm-layer", Lstm},
    {"fast-lstm-layer", FastLstm},
    {"fast-lstm-batchnorm-layer", FastLstm},
    {"fast-lstmp-layer", FastLstmp},
    {"fast-lstmp-batchnorm-layer", FastLstmp},
    {"lstmb-layer", Lstmb},
    {"opgru-layer", Opgru},
    {"norm-opgru-layer", Opgru},
    {"fast-opgru-layer", FastOpgru},
    {"fast-norm-opgru-layer", FastOpgru},
});

}  // namespace

std::span<const LayerType> RecurrentLayers() { return kRecurrentTypes; }

}  // namespace nnetkit::xconfig
