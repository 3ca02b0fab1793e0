// Valid inputs of every kind, for the fuzzer to start from.

#include "matrix/io/table-values.h"
#include "nnet/components/affine.h"
#include "nnet/config-line.h"
#include "nnet/model/model-file.h"
#include "nnet/train/checkpoint.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/targets.h"
#include "tests/nnet/component-examples.h"

namespace nnetkit::fuzz {
namespace {

std::string BytesFrom(const auto &write) {
  std::string bytes;
  Output output(&bytes);
  write(output);
  return bytes;
}

std::string OneLayer(const std::string &component, const std::string &descriptor, int32 dim) {
  return fmt::format(
      "input-node name=input dim={0}\ninput-node name=ivector dim={0}\n"
      "component name=c type={1}\ncomponent-node name=a component=c input={2}\n"
      "dim-range-node name=b input-node=a dim-offset=0 dim=1\n"
      "output-node name=output input=Append(a, b) objective=linear\n",
      dim, component, descriptor);
}

Matrix Ramp(int32 rows, int32 cols) {
  Matrix matrix(rows, cols);
  for (int32 i = 0; i < rows * cols; ++i) matrix.View().data[i] = static_cast<BaseFloat>(i) / 2;
  return matrix;
}

/// `type` is the place of the value's reader in the archive target.
void AddArchives(char type, const auto &value, Seeds &seeds,
                 Compression compression = Compression::kNone) {
  for (const bool binary : {true, false}) {
    seeds.push_back(type + BytesFrom([&](Output &output) {
                      for (const char *key : {"a ", "b "}) {
                        output.Write(key);
                        WriteValue(output, {binary, compression}, value);
                      }
                    }));
  }
}

}  // namespace

Nnet FromConfig(const std::string &config) {
  Input input = Input::FromBytes(config);
  RandomEngine random;
  Nnet nnet;
  nnet.ApplyConfig(input, random);
  return nnet;
}

Nnet TrainedNetwork() {
  return FromConfig(OneLayer("AffineComponent input-dim=2 output-dim=2", "input", 2));
}

std::string MatrixFile() {
  return BytesFrom([](Output &output) { WriteValue(output, {}, Ramp(4, 3).View()); });
}

Seeds DescriptorSeeds() {
  return {"Sum(Scale(0.5, Offset(input, -2)), Const(1.5, 2))",
          "Sum(input, IfDefined(Offset(a, -1)))",
          "Sum(ReplaceIndex(ivector, t, 0), Round(input, 3))",
          "Failover(Offset(a, 3), input)",
          "Switch(input, Offset(input, 1, 0), ReplaceIndex(input, x, 0))",
          "Offset(Sum(Append(input), Append(Offset(input, 2))), -1)"};
}

Seeds ConfigSeeds() {
  Seeds seeds;
  for (const test::ComponentExample &example : test::ComponentExamples()) {
    ConfigLine line("type=" + example.config);
    RandomEngine random;
    seeds.push_back(OneLayer(example.config, "input", NewComponent(line, random)->InputDim()));
  }
  for (const std::string &descriptor : DescriptorSeeds()) {
    seeds.push_back(OneLayer("AffineComponent input-dim=2 output-dim=2", descriptor, 2));
  }
  seeds.push_back(OneLayer("AffineComponent matrix=matrix", "input", 2));
  return seeds;
}

Seeds XconfigSeeds() {
  Seeds seeds;
  for (const std::string layer :
       {"relu-batchnorm-dropout-layer dim=3 bottleneck-dim=2 input=Append(-1,input@1,[-1])",
        "tdnnf-layer dim=4 bottleneck-dim=2 time-stride=3 context=left-only",
        "fixed-affine-layer affine-transform-file=matrix",
        "idct-layer cepstral-lifter=22",
        "delta-layer",
        "spec-augment-layer",
        "stats-layer config=mean+stddev(-9:3:3:9)",
        "combine-feature-maps-layer height=2 num-filters1=1 num-filters2=1",
        "conv-spatialbn-relu-layer height-in=2 num-filters-out=2 time-offsets=0 height-offsets=0",
        "res-block height=2 num-bottleneck-filters=1 bypass-source=input",
        "attention-relu-renorm-layer key-dim=1 value-dim=1 num-left-inputs=1 num-right-inputs=1",
        "lstmp-layer cell-dim=4 decay-time=9",
        "fast-lstmp-layer cell-dim=4 dropout-proportion=0",
        "lstmb-layer bottleneck-dim=2",
        "norm-opgru-layer cell-dim=4",
        "fast-opgru-layer cell-dim=4",
        "reduce-layer op=mean+stddev",
        "gather-layer mode=table dim=2 num-rows=3",
        "max-pool-layer height-in=2 frames-in=4",
        "lengths-pad-layer target-length=6"}) {
    seeds.push_back("input name=input dim=4\n" + layer + " name=a\noutput-layer name=output\n");
  }
  return seeds;
}

Seeds ModelSeeds() {
  Seeds seeds;
  const Sandbox sandbox;
  Sandbox::AddFile("matrix", MatrixFile());
  for (const std::string &config : ConfigSeeds()) {
    Nnet nnet = FromConfig(config);
    for (const std::string_view storage : {"int8", "float16", "float32"}) {
      bool has_weights = false;
      for (int32 c = 0; c < nnet.NumComponents(); ++c) {
        auto *weighted = dynamic_cast<WeightedComponent *>(&nnet.GetComponent(c));
        if (weighted == nullptr) continue;
        const Matrix weights = ToHost(weighted->Map().weights);
        weighted->Store(std::nullopt);
        if (storage == "int8") weighted->Store(StoredWeights::InInt8(weights, {}));
        if (storage == "float16") weighted->Store(StoredWeights::InFloat16(weights));
        has_weights = true;
      }
      if (!has_weights && storage != "float32") continue;
      for (const bool binary : {true, false}) {
        seeds.push_back(BytesFrom([&](Output &output) {
          TokenWriter writer(output, binary);
          WriteNnet(nnet, writer);
        }));
      }
    }
  }
  seeds.push_back("<TransitionModel> </TransitionModel> " + seeds.back() +
                  "<LeftContext> 0 <RightContext> 0 <Priors> [ 0.2 0.3 0.5 ]\n");
  return seeds;
}

Seeds CheckpointSeeds() {
  Seeds seeds;
  Nnet nnet = TrainedNetwork();
  const Optimizer optimizer(nnet, ComponentsOf(BuildGraph(nnet)),
                            {.method = OptimizerOptions::Method::kNatural});
  TrainingState state{.settings = {{"seed", "0"}}};
  for (; state.updates_done < 3; ++state.updates_done, state.epochs.emplace_back()) {
    seeds.push_back(
        BytesFrom([&](Output &output) { WriteCheckpoint(state, nnet, optimizer, output); }));
  }
  return seeds;
}

Seeds ArchiveSeeds() {
  Seeds seeds;
  const Matrix matrix = Ramp(9, 2);
  for (const Compression compression : {Compression::kNone, Compression::kSpeechFeature,
                                        Compression::kTwoByte, Compression::kOneByte}) {
    AddArchives(0, matrix.View(), seeds, compression);
  }
  AddArchives(1, matrix.Row(1), seeds);
  AddArchives(2, 7, seeds);
  AddArchives(3, 0.5f, seeds);
  AddArchives(4, std::string("word"), seeds);
  AddArchives(5, std::vector<int32>{1, -2, 3}, seeds);
  AddArchives(6, Posterior{{{1, 0.25f}, {2, 0.75f}}, {}}, seeds);
  seeds.emplace_back("\7a matrix\nb matrix:0[1:2,0:1]\r\nc matrix[:,2:2]\nd cat matrix |\n");
  return seeds;
}

Seeds SpecifierSeeds() {
  return {"<ark,s,cs:matrix",
          "<scp,p,o:matrix:2",
          "<ark:gunzip -c a.gz |",
          ">ark,t,f:| cat",
          ">ark,scp:a.ark,a.scp",
          ">ark,b:-",
          "matrix:0",
          "matrix"};
}

}  // namespace nnetkit::fuzz
