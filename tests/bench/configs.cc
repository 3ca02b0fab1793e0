#include "tests/bench/configs.h"

#include <fmt/format.h>

#include "tests/nnet/networks.h"

namespace nnetkit::bench {
namespace {

/// Writes a config layer by layer; each reads the one before it.
class Stack {
 public:
  /// ReLU and BatchNorm after an affine map of these offsets.
  Stack &Tdnn(const std::vector<int32> &offsets, int32 dim) {
    std::string spliced;
    for (const int32 offset : offsets) spliced += fmt::format(", Offset({}, {})", last_, offset);
    Add(Affine(dim_ * static_cast<int32>(offsets.size()), dim), dim,
        "Append(" + spliced.substr(2) + ")");
    return ReluAndNorm(dim);
  }

  Stack &Factored(int32 bottleneck, int32 stride, int32 count = 1) {
    for (int32 i = 0; i < count; ++i) {
      const std::string bypass = last_;
      const int32 dim = dim_;
      const auto tdnn = [&](int32 out, const std::string &offsets, std::string_view options) {
        Add(fmt::format("TdnnComponent input-dim={} output-dim={} time-offsets={}{}", dim_, out,
                        stride == 0 ? "0" : offsets, options),
            out);
      };
      tdnn(bottleneck, fmt::format("{},0", -stride), " use-bias=false orthonormal-constraint=-1");
      tdnn(dim, fmt::format("0,{}", stride), "");
      ReluAndNorm(dim);
      Add(fmt::format("NoOpComponent dim={}", dim), dim,
          fmt::format("Sum(Scale(0.66, {}), {})", bypass, last_));
    }
    return *this;
  }

  Stack &Convolution(int32 height, int32 subsample, int32 filters) {
    Add(fmt::format(
            "TimeHeightConvolutionComponent num-filters-in={} num-filters-out={} height-in={} "
            "height-out={} height-subsample-out={} time-offsets=-1,0,1 height-offsets=-1,0,1",
            dim_ / (height * subsample), filters, height * subsample, height, subsample),
        height * filters);
    return ReluAndNorm(filters);
  }

  /// Kaldi's fast-lstmp-layer, with a delay of 3.
  Stack &Lstm(int32 cells, int32 projection) {
    const auto earlier = [&](std::string_view part) {
      return fmt::format("IfDefined(Offset(lstm{}.{}, -3))", lstms_, part);
    };
    const auto range = [&](std::string_view part, int32 offset, int32 dim) {
      std::string name = fmt::format("lstm{}.{}", lstms_, part);
      config_ += fmt::format("dim-range-node name={} input-node={} dim-offset={} dim={}\n", name,
                             last_, offset, dim);
      return name;
    };
    Add(Affine(dim_ + projection, 4 * cells), 4 * cells,
        fmt::format("Append({}, {})", last_, earlier("r")));
    Add(fmt::format("LstmNonlinearityComponent cell-dim={}", cells), 2 * cells,
        fmt::format("Append({}, {})", last_, earlier("c")));
    range("c", 0, cells);
    Add(Affine(cells, 2 * projection), 2 * projection, range("m", cells, cells));
    range("r", 0, projection);
    ++lstms_;
    return *this;
  }

  Stack &Pool() {
    const int32 dim = dim_;
    Add(fmt::format("StatisticsExtractionComponent input-dim={}", dim), 2 * dim + 1);
    Add(fmt::format("StatisticsPoolingComponent input-dim={} left-context=0 right-context=10000 "
                    "output-stddevs=true",
                    dim_),
        2 * dim);
    return *this;
  }

  Stack &Prefinal(int32 small) {
    const int32 big = dim_;
    Linear(small).Tdnn({0}, big).Linear(small);
    Add(fmt::format("BatchNormComponent dim={}", small), small);
    return *this;
  }

  std::string Output(int32 dim) {
    Add(Affine(dim_, dim), dim);
    return config_ + fmt::format("output-node name=output input={}\n", last_);
  }

 private:
  static std::string Affine(int32 in, int32 out) {
    return fmt::format("NaturalGradientAffineComponent input-dim={} output-dim={}", in, out);
  }

  Stack &Linear(int32 dim) {
    Add(fmt::format("LinearComponent input-dim={} output-dim={}", dim_, dim), dim);
    return *this;
  }

  Stack &ReluAndNorm(int32 block_dim) {
    Add(fmt::format("RectifiedLinearComponent dim={}", dim_), dim_);
    Add(fmt::format("BatchNormComponent dim={} block-dim={}", dim_, block_dim), dim_);
    return *this;
  }

  void Add(const std::string &component, int32 dim, const std::string &input = "") {
    const std::string name = fmt::format("layer{}", ++layers_);
    config_ += test::Layer(name, component, input.empty() ? last_ : input);
    last_ = name;
    dim_ = dim;
  }

  std::string config_ = "input-node name=input dim=40\n";
  std::string last_ = "input";
  int32 dim_ = 40;
  int32 layers_ = 0;
  int32 lstms_ = 0;
};

std::string Tdnnf(int32 dim, int32 bottleneck, int32 slow_layers, int32 small, int32 pdfs) {
  return Stack()
      .Tdnn({-1, 0, 1}, dim)
      .Factored(bottleneck, 1, 3)
      .Factored(bottleneck, 0)
      .Factored(bottleneck, 3, slow_layers)
      .Prefinal(small)
      .Output(pdfs);
}

std::string Xvector() {
  return Stack()
      .Tdnn({-2, -1, 0, 1, 2}, 512)
      .Tdnn({-2, 0, 2}, 512)
      .Tdnn({-3, 0, 3}, 512)
      .Tdnn({0}, 512)
      .Tdnn({0}, 1500)
      .Pool()
      .Output(512);
}

std::string TdnnLstm() {
  Stack stack;
  stack.Tdnn({-2, -1, 0, 1, 2}, 1024).Tdnn({-1, 0, 1}, 1024).Tdnn({-1, 0, 1}, 1024).Lstm(1024, 256);
  for (int32 i = 0; i < 2; ++i) stack.Tdnn({-3, 0, 3}, 1024).Tdnn({-3, 0, 3}, 1024).Lstm(1024, 256);
  return stack.Output(6024);
}

std::string CnnTdnn() {
  Stack stack;
  stack.Convolution(40, 1, 64)
      .Convolution(40, 1, 64)
      .Convolution(20, 2, 128)
      .Convolution(20, 1, 128)
      .Convolution(10, 2, 256)
      .Convolution(10, 1, 256);
  return stack.Tdnn({0}, 1536).Factored(160, 3, 11).Prefinal(256).Output(6024);
}

}  // namespace

std::vector<Network> AllNetworks() {
  const ComputeOptions chain = {.frame_subsampling_factor = 3};
  const ComputeOptions recurrent = {
      .frame_subsampling_factor = 3, .frames_per_chunk = 150, .extra_left_context = 50};
  return {{"tdnnf-small", Tdnnf(768, 96, 8, 192, 2016), chain},
          {"tdnnf-large", Tdnnf(1536, 160, 12, 256, 6024), chain},
          {"xvector", Xvector(), {}, true},
          {"tdnn-lstm", TdnnLstm(), recurrent},
          {"cnn-tdnn", CnnTdnn(), chain}};
}

}  // namespace nnetkit::bench
