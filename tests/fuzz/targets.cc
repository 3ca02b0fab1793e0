#include "tests/fuzz/targets.h"

#include <algorithm>
#include <array>
#include <new>
#include <stdexcept>

#include "cudamatrix/device.h"
#include "matrix/error.h"
#include "matrix/io/specifier.h"
#include "matrix/io/table-values.h"
#include "matrix/io/table.h"
#include "matrix/io/token-stream.h"
#include "nnet/inference/frame-outputs.h"
#include "nnet/train/checkpoint.h"
#include "nnet/xconfig/xconfig.h"
#include "tests/fuzz/sandbox.h"

namespace nnetkit::fuzz {
namespace {

void Require(bool holds, const char *what) {
  if (!holds) throw std::logic_error(what);
}

/// For work that may rightly ask for much memory: it gets little, and must fail cleanly.
void WithLittleMemory(const auto &work) {
  Sandbox::LimitAllocations(size_t{1} << 20U);
  try {
    work();
  } catch (const std::bad_alloc &) {
    Fail("too large to try");
  } catch (const OutOfMemory &) {
    Fail("too large to try");
  }
}

/// For what must not be refused, because we wrote it.
auto Accepted(const auto &read) {
  try {
    return read();
  } catch (const Error &error) {
    throw std::logic_error(fmt::format("our own output is refused: {}", error.what()));
  }
}

std::string BinaryForm(const Nnet &nnet) {
  std::string bytes;
  Output output(&bytes);
  TokenWriter writer(output, true);
  WriteNnet(nnet, writer);
  return bytes;
}

void CheckRoundTrip(const Nnet &nnet) {
  Input input = Input::FromBytes(BinaryForm(nnet));
  const Model copy = Accepted([&] { return ReadModel(input); });
  Require(copy.nnet.NumComponents() == nnet.NumComponents(), "a copy has other components");
}

bool IsSmall(const Graph &graph) {
  constexpr int32 kMost = 256;
  return graph.reach <= kMost && graph.modulus <= kMost && graph.steps.size() <= kMost &&
         std::all_of(graph.steps.begin(), graph.steps.end(), [](const Step &step) {
           return std::max({step.dim, step.InputDim(), step.axis}) <= kMost;
         });
}

void RunModel(Model model) {
  const Engine engine(std::move(model), {});
  const Matrix features(5, engine.InputDim());
  const Matrix ivector(1, engine.IvectorDim());
  const UtteranceView utterance = {features, ivector};
  const HostRows output = ComputeFrameOutputs(engine, {&utterance, 1});
  Require(output.View().rows == NumOutputRows(engine, features.NumRows()), "wrong number of rows");
}

/// False if it is too large to try.
bool UseModel(Model model) {
  if (!IsSmall(BuildGraph(model.nnet))) return false;
  CheckRoundTrip(model.nnet);
  RunModel(std::move(model));
  return true;
}

void FuzzConfig(const std::string &bytes) {
  Sandbox::AddFile("matrix", MatrixFile());
  WithLittleMemory([&] { UseModel({FromConfig(bytes)}); });
}

void FuzzXconfig(const std::string &bytes) {
  Sandbox::AddFile("matrix", MatrixFile());
  WithLittleMemory([&] {
    Input input = Input::FromBytes(bytes);
    IsXconfig(input);
    Nnet nnet;
    ApplyExpandedLines(ExpandXconfig(input, nnet, bytes.size() % 2 == 0), 0, nnet);
    UseModel({std::move(nnet)});
  });
}

void FuzzModel(const std::string &bytes) {
  Input input = Input::FromBytes(bytes);
  Model model = ReadModel(input);
  WithLittleMemory([&] {
    if (!UseModel(std::move(model))) return;
    // As the compute tools load it: narrow weights go to the engine as they are stored.
    constexpr std::array kPrecisions = {Precision::kFp32, Precision::kInt8, Precision::kBf16};
    Device device = ActiveDevice();
    device.precision = kPrecisions[bytes.size() % kPrecisions.size()];
    const DeviceScope scope(device);
    Input again = Input::FromBytes(bytes);
    RunModel(Accepted([&] { return ReadModel(again, ModelUse::kEngine); }));
  });
}

void FuzzDescriptor(const std::string &bytes) {
  const Descriptor descriptor = ParseDescriptor(bytes);
  const std::string text = ToString(descriptor);
  Require(ToString(Accepted([&] { return ParseDescriptor(text); })) == text,
          "the normal form is not stable");
  for (const Term &term : descriptor) TermDim(term, [](const std::string &) { return 4; });
}

void FuzzCheckpoint(const std::string &bytes) {
  Nnet nnet = TrainedNetwork();
  Optimizer optimizer(nnet, ComponentsOf(BuildGraph(nnet)),
                      {.method = OptimizerOptions::Method::kNatural});
  TrainingState state{.settings = {{"seed", "0"}}};
  Input input = Input::FromBytes(bytes);
  ReadCheckpoint(input, state, nnet, optimizer);
}

template <class T>
void ReadTable(const std::string &rspecifier) {
  std::vector<std::string> keys = {"absent"};
  SequentialReader<T> sequential(rspecifier);
  while (const auto entry = sequential.Next()) keys.push_back(entry->key);
  RandomAccessReader<T> by_key(rspecifier);
  for (const std::string &key : keys) by_key.Find(key);
  const IndexedTable<T> by_number(rspecifier);
  if (by_number.Size() == 0) return;
  by_number.Load(by_number.Size() - 1);
  by_number.LoadRows(0, 1, 2);
}

/// The first byte chooses the type of the values, and whether the rest is an archive or a script.
void FuzzArchive(const std::string &bytes) {
  constexpr std::array kReaders = {ReadTable<Matrix>,      ReadTable<Vector>,
                                   ReadTable<int32>,       ReadTable<float>,
                                   ReadTable<std::string>, ReadTable<std::vector<int32>>,
                                   ReadTable<Posterior>};
  constexpr std::array kSpecifiers = {"ark:table", "scp:table", "ark,p,s:table", "scp,p:table"};
  if (bytes.empty()) return;
  const auto choice = static_cast<uint8>(bytes[0]);
  Sandbox::AddFile("matrix", MatrixFile());
  Sandbox::AddFile("table", std::string_view(bytes).substr(1));
  if (choice >= 128) {
    SequentialReader<Array> arrays(kSpecifiers[choice % kSpecifiers.size()]);
    while (arrays.Next()) continue;
    return;
  }
  kReaders[choice % kReaders.size()](kSpecifiers[choice / kReaders.size() % kSpecifiers.size()]);
}

/// A wspecifier after '>', an rspecifier after '<', and otherwise the name of a matrix.
void FuzzSpecifier(const std::string &bytes) {
  Sandbox::AddFile("matrix", MatrixFile());
  if (bytes.starts_with('>')) {
    Specifier::ForWriting(bytes.substr(1));
  } else if (bytes.starts_with('<')) {
    ReadTable<Matrix>(bytes.substr(1));
  } else if (!IsSpecifier(bytes)) {
    ReadMatrix(bytes);
  }
}

constexpr Target kTargets[] = {
    {"archive", FuzzArchive, ArchiveSeeds},
    {"audio", FuzzAudio, AudioSeeds},
    {"checkpoint", FuzzCheckpoint, CheckpointSeeds},
    {"config", FuzzConfig, ConfigSeeds},
    {"descriptor", FuzzDescriptor, DescriptorSeeds},
    {"model", FuzzModel, ModelSeeds},
    {"specifier", FuzzSpecifier, SpecifierSeeds},
    {"speech", FuzzSpeech, SpeechSeeds},
    {"xconfig", FuzzXconfig, XconfigSeeds},
    {"example", FuzzExample, ExampleSeeds},
    {"fst", FuzzFst, FstSeeds},
    {"transition-model", FuzzTransitionModel, TransitionModelSeeds},
};

}  // namespace

std::span<const Target> Targets() { return kTargets; }

}  // namespace nnetkit::fuzz
