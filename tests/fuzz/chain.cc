// The targets of sequence training: Kaldi's examples, FSTs and transition models.

#include "matrix/io/table.h"
#include "matrix/io/token-stream.h"
#include "nnet/chain/mmi.h"
#include "nnet/fst/fst-operations.h"
#include "nnet/fst/transition-model.h"
#include "nnet/train/chain-training.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/targets.h"

namespace nnetkit::fuzz {
namespace {

constexpr std::string_view kDenominator = "0 0 1 1 0.7\n0 0 2 2 0.7\n0\n";
constexpr std::string_view kNumerator = "\n0 1 1 1 0.5\n1 2 2 2\n1 2 1 1\n2 0.25\n\n";

template <class... T>
std::string Raw(T... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char *>(&values), sizeof values), ...);
  return bytes;
}

/// One state, which is final and has a loop.
std::string BinaryFst(const std::string &type) {
  const int64 one = 1;
  return Raw(0x7eb2fdd6, static_cast<int32>(type.size())) + type + Raw(8) + "standard" +
         Raw(2, 0, int64{0}, int64{0}, one, one) +
         (type == "vector" ? Raw(0.0f, one, 1, 1, 0.5f, 0) : Raw(0, 2, -1, 0.0f, -1, 1, 0.5f, 0));
}

/// One sequence of two frames.
std::string Example(bool binary, bool end_to_end) {
  std::string bytes = "key ";
  Output output(&bytes);
  TokenWriter writer(output, binary);
  const auto put = [&](const auto &...items) {
    const auto one = [&]<class T>(const T &item) {
      if constexpr (std::is_array_v<T>) {
        writer.WriteToken(item);
      } else {
        writer.Write(item);
      }
    };
    (one(items), ...);
  };
  const auto put_indexes = [&] {
    put("<I1V>", 2);
    binary ? output.Write(Raw(int8_t{0}, int8_t{1})) : put("<I1>", 0, 0, 0, "<I1>", 0, 1, 0);
  };
  const Matrix features(2, 2);
  put("<Nnet3ChainEg>", "<NumInputs>", 1, "<NnetIo>", "input");
  put_indexes();
  put(features.View(), "</NnetIo>", "<NumOutputs>", 1, "<NnetChainSup>", "output");
  put_indexes();
  put("<Supervision>", "<Weight>", 1.0f, "<NumSequences>", 1, "<FramesPerSeq>", 2, "<LabelDim>", 2,
      "<End2End>", end_to_end);
  if (end_to_end) put("<Fsts>");
  output.Write(binary ? BinaryFst("compact_acceptor") : std::string(kNumerator));
  if (end_to_end) put("</Fsts>");
  put("</Supervision>", "<DW2>", features.Row(0), "</NnetChainSup>", "</Nnet3ChainEg>");
  return bytes;
}

}  // namespace

Seeds ExampleSeeds() {
  return {Example(false, false), Example(false, true), Example(true, false), Example(true, true)};
}

void FuzzExample(const std::string &bytes) {
  Sandbox::AddFile("den.fst", kDenominator);
  Sandbox::AddFile("table", bytes);
  Nnet nnet = FromConfig(
      "input-node name=input dim=2\ncomponent name=a type=AffineComponent input-dim=2 "
      "output-dim=2\ncomponent-node name=a component=a input=input\n"
      "output-node name=output input=a\n");
  TrainOnChainExamples(nnet, "den.fst", "ark:table", {});
}

Seeds FstSeeds() {
  return {std::string(kDenominator), std::string(kNumerator), "0 1 0 0 -1\n1 0 0 0 2\n1 1 1 1\n1\n",
          BinaryFst("vector"), BinaryFst("compact_acceptor")};
}

/// It serves as a transcript's graph, and then as its own denominator.
void FuzzFst(const std::string &bytes) {
  constexpr int32 kPdfs = 4;
  constexpr int32 kFrames = 3;
  Input input = Input::FromBytes(bytes);
  Fst fst;
  ReadValue(input, fst);
  const Fst graph = WithoutEpsilons(fst);
  ShortestLength(graph);
  HasPathOfLength(graph, kFrames);
  const Denominator denominator(graph, kPdfs);
  const Fst numerator = denominator.Normalize(graph);
  const CuMatrix scores(kFrames, kPdfs);
  const IndexRange rows = {0, kFrames};
  const SequenceGraph sequence = {&numerator, kFrames};
  ComputeMmi({}, denominator, {scores, {}, {&rows, 1}, {&sequence, 1}}, true);
}

Seeds TransitionModelSeeds() {
  const std::string text =
      "<Topology> <TopologyEntry> <ForPhones> 1 3 </ForPhones> <State> 0 <ForwardPdfClass> 0 "
      "<SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State> "
      "</TopologyEntry> </Topology> <Tuples> 2  1 0 0 2  3 0 1 4 </Tuples> "
      "<LogProbs> [ 0 -0.7 -0.7 -0.7 -0.7 ] </LogProbs> </TransitionModel> ";
  std::string binary;
  Output output(&binary);
  TokenWriter writer(output, true);
  TransitionModel::FromBytes(text, false).Write(writer);
  return {text, binary};
}

void FuzzTransitionModel(const std::string &bytes) {
  Input input = Input::FromBytes(bytes);
  TokenReader reader(input);
  const TransitionModel model(reader);
  model.Pdf(model.NumTransitionIds());
  for (const bool binary : {false, true}) {
    std::string copy;
    Output output(&copy);
    TokenWriter writer(output, binary);
    model.Write(writer);
  }
}

}  // namespace nnetkit::fuzz
