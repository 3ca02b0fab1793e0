// Descriptors, configs, model files and edits.

#include <catch2/catch.hpp>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "nnet/limits.h"
#include "nnet/model/describe.h"
#include "nnet/model/edits.h"
#include "nnet/model/model-file.h"
#include "tests/nnet/networks.h"
#include "tests/scratch.h"

namespace nnetkit::test {
namespace {

using Catch::Contains;

std::string SmallConfig() {
  return "input-node name=input dim=3\n" +
         Layer("a", "AffineComponent input-dim=6 output-dim=2 learning-rate-factor=2",
               "Append(Offset(input, -2), input)") +
         Layer("b", "DropoutComponent dim=2 dropout-proportion=0.5", "Offset(a, 3)") +
         "output-node name=output input=b\noutput-node name=other input=a\n";
}

std::string Bytes(const Nnet &nnet, bool binary) {
  std::string bytes;
  Output output(&bytes);
  TokenWriter writer(output, binary);
  WriteNnet(nnet, writer);
  return bytes;
}

Model FromBytes(const std::string &bytes) {
  Input input = Input::FromBytes(bytes);
  return ReadModel(input);
}

TEST_CASE("Descriptors take Kaldi's normal form", "[nnet]") {
  const auto [text, normal] = GENERATE(table<std::string, std::string>({
      {" Append( a ,Append(b,c) )", "Append(a, b, c)"},
      {"Offset(Offset(a, 2), -2)", "a"},
      {"Scale(2, Offset(Sum(a, b, Const(3, 4)), 1, -1))",
       "Sum(Offset(Scale(2, a), 1, -1), Sum(Offset(Scale(2, b), 1, -1), Const(6, 4)))"},
      {"Round(IfDefined(Append(a, b)), 3)",
       "Append(IfDefined(Round(a, 3)), IfDefined(Round(b, 3)))"},
      {"ReplaceIndex(Failover(a, Switch(b, c)), t, 0)",
       "Failover(ReplaceIndex(a, t, 0), ReplaceIndex(Switch(b, c), t, 0))"},
  }));
  CHECK(ToString(ParseDescriptor(text)) == normal);
  CHECK(ToString(ParseDescriptor(normal)) == normal);
}

TEST_CASE("A mistake in a config names its line and cause", "[nnet]") {
  std::string deep;
  for (int32 i = 0; i <= 2 * kMaxDescriptorDepth + 1; ++i) deep += "IfDefined(";
  const auto [line, cause] = GENERATE_COPY(table<std::string, std::string>({
      {"output-node name=o input=Apend(input)", "did you mean \"Append\""},
      {"output-node name=o input=Append(input", "expected ')'"},
      {"output-node name=o input=input input", "unexpected"},
      {"output-node name=o input=Offset(input, 2000000000)", "too large"},
      {"output-node name=o input=Round(input, 0)", "positive"},
      {"output-node name=o input=Failover(input)", "takes 2"},
      {"output-node name=o input=Switch(input, IfDefined(input))", "Switch cannot hold"},
      {"output-node name=o input=" + deep, "nested too deeply"},
      {"output-node name=o input=inptu", "did you mean \"input\""},
      {"output-node name=o input=o", "cannot be read"},
      {"output-node name=o input=Sum(input, Const(1, 2))", "3 and 2"},
      {"output-node name=o input=input objective=square", "linear or quadratic"},
      {"output-node name=\"o\\\" input=input", "valid name"},
      {"dim-range-node name=r input-node=input dim-offset=2 dim=2", "exceed the 3 columns"},
      {"input-node name=input dim=3", "twice"},
      {"component-node name=c component=none input=input", "no component named \"none\""},
      {"relu-batchnorm-layer name=tdnn1 dim=512", "xconfig"},
  }));
  CHECK_THROWS_WITH(NnetFromConfig("input-node name=input dim=3\n" + line),
                    Contains(":2: ") && Contains(cause));
}

TEST_CASE("A model survives text and binary, and every cut of it is refused", "[nnet]") {
  const bool binary = GENERATE(true, false);
  const Nnet nnet = NnetFromConfig(SmallConfig());
  const std::string bytes = Bytes(nnet, binary);
  CHECK(Bytes(FromBytes(bytes).nnet, true) == Bytes(nnet, true));
  for (size_t size = 0; size + 1 < bytes.size(); ++size)
    REQUIRE_THROWS_AS(FromBytes(bytes.substr(0, size)), Error);
}

TEST_CASE("A file that is not a model is named for what it is", "[nnet]") {
  std::string converted;
  for (const char c : Bytes(NnetFromConfig(SmallConfig()), true))
    converted += c == '\n' ? "\r\n" : std::string(1, c);
  CHECK_THROWS_WITH(FromBytes(converted), Contains("CRLF"));
  CHECK_THROWS_WITH(FromBytes("<TransitionModel> </TransitionModel> <DIMENSION> 13"),
                    Contains("GMM"));
  CHECK_THROWS_WITH(FromBytes("<Nnet> <NumComponents> 1"), Contains("nnet2"));
  CHECK_THROWS_WITH(FromBytes(SmallConfig()), Contains("nnet-init"));
  CHECK_THROWS_WITH(FromBytes(""), Contains("empty"));
}

TEST_CASE("A .mdl keeps what surrounds its network", "[nnet]") {
  const ScratchFolder folder;
  const bool binary = GENERATE(true, false);
  const std::string transitions = std::string("<Topology> \0\n\4 ", 15) + "</TransitionModel> ";
  WriteModel(
      {NnetFromConfig(SmallConfig()), AcousticParts{transitions, binary, 1, 3, {0.25f, 0.75f}}},
      "a.mdl", binary);
  const Model model = ReadModel("a.mdl");
  CHECK(model.acoustic.value().transition_model == transitions);
  CHECK(model.acoustic.value().priors == Vector{0.25f, 0.75f});
  WriteModel(model, "b.mdl", binary);
  CHECK(ReadFile("a.mdl") == ReadFile("b.mdl"));
}

TEST_CASE("Info and Dot describe the network", "[nnet]") {
  const Nnet nnet = NnetFromConfig(SmallConfig());
  CHECK_THAT(
      Info(nnet),
      Catch::StartsWith("left-context: 0\nright-context: 3\nnum-parameters: 14\nmodulus: 1\n"));
  CHECK_THAT(Dot(nnet), Contains("\"a\" -> \"b\" [label=\"Offset(a, 3)\\n\"]"));
}

TEST_CASE("Edits change what they name", "[nnet]") {
  Nnet nnet = NnetFromConfig(SmallConfig());
  ApplyEdit("set-learning-rate learning-rate=0.25", nnet);
  CHECK(nnet.GetComponent(0).GetUpdateOptions()->learning_rate == 0.5);
  ApplyEdit("set-dropout-proportion name=b* proportion=0.125", nnet);
  CHECK(nnet.GetComponent(1).GetSetting("dropout-proportion") == Setting(0.125f));
  CHECK_THROWS_WITH(ApplyEdit("rename-node old-name=a new-name=b", nnet), Contains("twice"));
  CHECK_THROWS_WITH(ApplyEdit("remove-output-nodes name=*", nnet), Contains("every output"));
  CHECK_THROWS_WITH(ApplyEdit("remove-orphan", nnet), Contains("did you mean \"remove-orphans\""));
  for (const char *edit :
       {"remove-output-nodes name=output", "rename-node old-name=other new-name=output",
        "rename-node old-name=a new-name=z", "remove-orphans", "convert-to-fixed-affine"}) {
    ApplyEdit(edit, nnet);
  }
  CHECK(nnet.NumComponents() == 1);
  CHECK_THAT(Info(nnet), Contains("num-parameters: 0") && Contains("name=output input=z") &&
                             !Contains("name=b"));
}

TEST_CASE("A change that reading would refuse leaves the network as it was", "[nnet]") {
  Nnet nnet = NnetFromConfig(SmallConfig());
  const std::string before = Info(nnet);
  for (const char *edit : {"set-learning-rate-factor learning-rate-factor=-1",
                           "set-learning-rate learning-rate=1; set-dropout-proportion proportion=2",
                           "set-learning-rate learning-rate=1 unknown=2"}) {
    CHECK_THROWS_AS(ApplyEdit(edit, nnet), Error);
  }
  for (const std::string &config :
       {Layer("a", "TanhComponent dim=77", "input"), Layer("a", "TanhComponent dim=2", "a"),
        Layer(std::string(5000, 'n'), "TanhComponent dim=3", "input")}) {
    Input input = Input::FromBytes(config);
    CHECK_THROWS_AS(ApplyConfig(input, 0, nnet), Error);
  }
  CHECK(Info(nnet) == before);
}

TEST_CASE("A chain of very many nodes needs no deep stack", "[nnet]") {
  constexpr int32 kNodes = 20'000;
  std::string config =
      "input-node name=input dim=1\ncomponent name=c type=NoOpComponent dim=1\noutput-node "
      "name=output input=n0\n";
  for (int32 n = 0; n < kNodes; ++n) {
    config += fmt::format("component-node name=n{} component=c input={}\n", n,
                          n + 1 < kNodes ? fmt::format("n{}", n + 1) : "Offset(input, 1)");
  }
  CHECK_THAT(Info(NnetFromConfig(config)), Contains("right-context: 1\n"));
}

}  // namespace
}  // namespace nnetkit::test
