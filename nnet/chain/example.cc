#include "nnet/chain/example.h"

#include "matrix/io/raw-bytes.h"
#include "matrix/io/table-readers.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

/// Which sequence and time a row holds.
struct Index {
  int32 n = 0;
  int32 t = 0;
};

/// In binary, most indexes are one byte: the difference in time from the index before.
std::vector<Index> ReadIndexes(TokenReader &reader) {
  constexpr int8_t kWrittenOut = 127;
  std::vector<Index> indexes;
  Index index;
  for (auto left = ReadField<int32>(reader, "<I1V>"); left > 0; --left) {
    if (!reader.Binary()) reader.Expect("<I1>");
    const int8_t delta = reader.Binary() ? ReadRaw<int8_t>(reader.Bytes()) : kWrittenOut;
    if (delta == kWrittenOut) {
      int32 x = 0;
      for (int32 *number : {&index.n, &index.t, &x}) reader.Read(*number);
      if (x != 0) Fail("a row has the index x = {}, and only 0 is supported", x);
    } else {
      index.t += delta;
    }
    if (index.t < -kMaxTimeOffset || index.t > kMaxTimeOffset) {
      Fail("a row has the time {}; the limit is {}", index.t, kMaxTimeOffset);
    }
    indexes.push_back(index);
  }
  return indexes;
}

std::vector<ChainExample::Stretch> FindStretches(const std::vector<Index> &indexes) {
  std::vector<ChainExample::Stretch> stretches;
  for (int32 row = 0; row < std::ssize(indexes); ++row) {
    const auto [n, t] = indexes[row];
    if (n == std::ssize(stretches)) stretches.push_back({row, t, 0});
    if (n < 0 || n != std::ssize(stretches) - 1 ||
        t != stretches[n].first_time + stretches[n].length) {
      Fail("row {} is out of order: each sequence must be a run of consecutive times", row);
    }
    ++stretches[n].length;
  }
  return stretches;
}

ChainExample::Features ReadFeatures(TokenReader &reader) {
  reader.Expect("<NnetIo>");
  ChainExample::Features features = {reader.ReadToken()};
  InContext("input " + Quoted(features.node), [&] {
    const std::vector<Index> indexes = ReadIndexes(reader);
    features.sequences = FindStretches(indexes);
    reader.Read(features.values);
    if (features.values.NumRows() != std::ssize(indexes)) {
      Fail("it has {} rows, but {} indexes", features.values.NumRows(), indexes.size());
    }
    reader.Expect("</NnetIo>");
  });
  return features;
}

/// An output's rows go by time, and then by sequence.
FrameRun FindFrames(const std::vector<Index> &indexes, int32 sequences, int32 frames) {
  if (sequences < 1 || frames < 1 || int64{sequences} * frames != std::ssize(indexes)) {
    Fail("it has {} indexes for {} sequences of {} frames", indexes.size(), sequences, frames);
  }
  const int32 first = indexes[0].t;
  const int32 stride = frames > 1 ? indexes[sequences].t - first : 1;
  for (int32 row = 0; row < std::ssize(indexes); ++row) {
    const auto [n, t] = indexes[row];
    if (stride < 1 || n != row % sequences || t != first + int64{stride} * (row / sequences)) {
      Fail("row {} is out of order: the sequences must share evenly spaced times", row);
    }
  }
  return {first, stride, frames};
}

void ReadGraphs(TokenReader &reader, int32 sequences, ChainExample::Supervision &supervision) {
  // Files from before end-to-end training have no such field, and the FST follows at once.
  const std::string_view next = Trim(reader.Bytes().Lookahead(4));
  const bool one_each = next.starts_with('<') && ReadField<bool>(reader, "<End2End>");
  if (one_each) reader.Expect("<Fsts>");
  for (int32 left = one_each ? sequences : 1; left > 0; --left) {
    ReadValue(reader.Bytes(), supervision.graphs.emplace_back());
    CheckPdfLabels(supervision.graphs.back(), supervision.num_pdfs);
  }
  if (one_each) reader.Expect("</Fsts>");
  if (std::vector<int32> unused; reader.Accept("<AlignmentPdfs>")) reader.Read(unused);
}

/// Older binary files keep each weight in a byte.
Vector ReadFrameWeights(TokenReader &reader) {
  Vector weights;
  const bool is_old = reader.Accept("<DW>");
  if (is_old && reader.Binary()) {
    if (ReadRaw<uint8>(reader.Bytes()) != 1) Fail("its frame weights are damaged");
    for (const uint8 byte : ReadRawArray<uint8>(reader.Bytes(), ReadRaw<uint32>(reader.Bytes()))) {
      weights.push_back(static_cast<BaseFloat>(byte) / UINT8_MAX);
    }
  } else if (is_old || reader.Accept("<DW2>")) {
    reader.Read(weights);
  }
  return weights;
}

void CheckWeight(BaseFloat weight) {
  if (!std::isfinite(weight) || weight < 0) Fail("it has the weight {}", weight);
}

void ReadSupervision(TokenReader &reader, int32 num_sequences, ChainExample::Supervision &output) {
  const std::vector<Index> indexes = ReadIndexes(reader);
  reader.Expect("<Supervision>");
  output.weight = ReadField<BaseFloat>(reader, "<Weight>");
  CheckWeight(output.weight);
  const auto sequences = ReadField<int32>(reader, "<NumSequences>");
  if (sequences != num_sequences) {
    Fail("it has {} sequences, but the inputs have {}", sequences, num_sequences);
  }
  const auto frames = ReadField<int32>(reader, "<FramesPerSeq>");
  output.frames = FindFrames(indexes, sequences, frames);
  output.num_pdfs = ReadField<int32>(reader, "<LabelDim>");
  ReadGraphs(reader, sequences, output);
  reader.Expect("</Supervision>");
  const Vector by_time = ReadFrameWeights(reader);
  if (!by_time.empty() && by_time.size() != indexes.size()) {
    Fail("it has {} frame weights for {} frames", by_time.size(), indexes.size());
  }
  output.frame_weights.resize(by_time.size());
  for (int32 row = 0; row < std::ssize(by_time); ++row) {
    CheckWeight(by_time[row]);
    output.frame_weights[row % sequences * frames + row / sequences] = by_time[row];
  }
  reader.Expect("</NnetChainSup>");
}

}  // namespace

void ReadValue(Input &input, ChainExample &example) {
  example = {};
  TokenReader reader(input);
  if (reader.PeekToken() == "<Nnet3Eg>") Fail("this is an example for nnet3-train, not for chain");
  reader.Expect("<Nnet3ChainEg>");
  for (auto left = ReadField<int32>(reader, "<NumInputs>"); left > 0; --left) {
    const ChainExample::Features &features = example.inputs.emplace_back(ReadFeatures(reader));
    example.num_sequences = static_cast<int32>(example.inputs[0].sequences.size());
    if (std::ssize(features.sequences) != example.num_sequences) {
      Fail("its inputs have {} and {} sequences", example.num_sequences, features.sequences.size());
    }
  }
  for (auto left = ReadField<int32>(reader, "<NumOutputs>"); left > 0; --left) {
    reader.Expect("<NnetChainSup>");
    ChainExample::Supervision &output = example.outputs.emplace_back();
    output.node = reader.ReadToken();
    InContext("output " + Quoted(output.node),
              [&] { ReadSupervision(reader, example.num_sequences, output); });
  }
  if (example.outputs.empty()) Fail("it has no output");
  reader.Expect("</Nnet3ChainEg>");
}

template class SequentialReader<ChainExample>;

}  // namespace nnetkit
