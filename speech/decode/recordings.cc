// Chooses how to read a recording: as it arrives, from a mapping, or whole.

#include "speech/decode/recordings.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "matrix/error.h"
#include "matrix/features/wave.h"
#include "matrix/text.h"
#include "speech/graph/mapped-file.h"

namespace nnetkit {
namespace {

/// Hands on one channel of `samples`, or their mean.
void UseMono(float rate, ConstMatrixView samples, double share, const AudioOptions &options,
             const AudioUser &use) {
  if (options.channel >= samples.cols)
    Fail("it has no channel {}, only {}", options.channel, samples.cols);
  if (options.channel >= 0) samples = samples.ColRange(options.channel, 1);
  Vector mono(samples.rows);
  for (int32 i = 0; i < samples.rows; ++i) {
    for (int32 c = 0; c < samples.cols; ++c) mono[i] += samples(i, c);
    mono[i] /= static_cast<float>(samples.cols);
  }
  use({rate, mono, share});
}

struct PcmLayout {
  float rate = 0;
  int32 channels = 1;
  size_t header_size = 0;
};

/// The layout of a 16-bit WAV file that does not know its length, as a recorder or a converter
/// writes it to a pipe.
std::optional<PcmLayout> OpenEndedWav(Input &input) {
  constexpr size_t kChunkHead = 8, kFirstChunk = 12, kFormatSize = 16, kLongestHeader = 1 << 16;
  constexpr uint32 kUnknownSize = 0x7f000000;
  if (!input.Lookahead(kFirstChunk).starts_with("RIFF")) return std::nullopt;
  PcmLayout layout;
  for (size_t at = kFirstChunk; at < kLongestHeader;) {
    const std::string_view bytes = input.Lookahead(at + kChunkHead + kFormatSize);
    if (bytes.size() < at + kChunkHead + kFormatSize) break;
    const MappedArray<uint32> words = {&bytes[at]};
    const MappedArray<std::uint16_t> format = {&bytes[at + kChunkHead]};
    const std::string_view name = bytes.substr(at, 4);
    constexpr std::uint16_t kPcm = 1, kExtensible = 0xfffe;
    if (name == "fmt " && (format[0] == kPcm || format[0] == kExtensible) && format[1] > 0 &&
        format[7] == 16) {
      layout = {static_cast<float>(words[3]), format[1]};
    }
    if (name == "data") {
      layout.header_size = at + kChunkHead;
      const bool open_ended = words[1] == 0 || words[1] >= kUnknownSize;
      return layout.rate > 0 && open_ended ? std::optional(layout) : std::nullopt;
    }
    at += kChunkHead + words[1] + words[1] % 2;
  }
  return std::nullopt;
}

void ReadArrivingPcm(Input &input, PcmLayout layout, const AudioOptions &options,
                     const AudioUser &use) {
  std::vector<std::int16_t> integers(DivideUp(layout.header_size, 2));
  input.Read(integers.data(), layout.header_size);
  const size_t row_bytes = layout.channels * sizeof(std::int16_t);
  for (int32 rows = -1; rows != 0;) {
    rows = static_cast<int32>(input.Arrived(row_bytes).size() / row_bytes);
    integers.resize(int64{rows} * layout.channels);
    input.Read(integers.data(), rows * row_bytes);
    const Vector floats(integers.begin(), integers.end());
    UseMono(layout.rate, {floats.data(), rows, layout.channels, layout.channels}, 0, options, use);
  }
}

/// False if the file must be read whole.
bool ReadMapped(const std::string &path, const AudioOptions &options, const AudioUser &use) {
  const MappedFile file(path);
  size_t released = 0;
  return DecodeInBlocks(
             file.Bytes(), path,
             [&](int32 rate, ConstMatrixView samples, size_t bytes_read) {
               UseMono(static_cast<float>(rate), samples,
                       static_cast<double>(bytes_read) / static_cast<double>(file.Bytes().size()),
                       options, use);
               if (bytes_read > released)
                 file.Release(file.Bytes().substr(released, bytes_read - released));
               released = bytes_read;
             }) &&
         released > 0;
}

std::string KeyOf(const std::string &name) {
  std::string key = name;
  std::ranges::replace_if(key, IsSpace, '_');
  return key;
}

}  // namespace

void AudioOptions::Register(FlagSet &flags) {
  flags.Flag("raw-rate", raw_rate, 1, 1e7, "The audio is bare 16-bit samples at this rate (Hz)");
  flags.Flag("channel", channel, -1, INT32_MAX, "From 0; -1 for the mean of all");
}

void ReadAudio(Input &input, const AudioOptions &options, const AudioUser &use) {
  constexpr uint64 kLargeFile = 1 << 20;
  constexpr int32 kBlockRows = 1 << 17;
  if (options.raw_rate > 0) {
    for (const std::string_view signature : {"RIFF", "fLaC", "OggS"}) {
      if (input.Lookahead(4).starts_with(signature))
        Fail("it has a header, so --raw-rate is not for it");
    }
    return ReadArrivingPcm(input, {options.raw_rate}, options, use);
  }
  if (input.Position() == 0 && !input.IsPlainFile()) {
    if (const auto layout = OpenEndedWav(input))
      return ReadArrivingPcm(input, *layout, options, use);
  }
  if (input.Position() == 0 && input.IsPlainFile() && input.Holds(kLargeFile) &&
      IdentifyFile(input.Name()) && !input.Lookahead(5).starts_with("AUDIO") &&
      ReadMapped(input.Name(), options, use)) {
    return;
  }
  Wave wave;
  ReadValue(input, wave);
  const int32 total = wave.samples.NumRows();
  int32 done = 0;
  do {
    const ConstMatrixView block =
        wave.samples.View().RowRange(done, std::min(kBlockRows, total - done));
    done += block.rows;
    UseMono(static_cast<float>(wave.sample_rate), block, done / std::max<double>(total, 1), options,
            use);
  } while (done < total);
}

Recordings::Recordings(const std::vector<std::string> &arguments, Shard shard) {
  std::multiset<std::string> stems;
  for (const std::string &argument : arguments)
    stems.insert(std::filesystem::path(argument).stem());
  int64 position = 0;
  for (const std::string &argument : arguments) {
    if (!IsSpecifier(argument)) {
      const std::string stem = std::filesystem::path(argument).stem();
      const std::string key =
          argument == "-" ? "stdin" : KeyOf(stems.count(stem) > 1 ? argument : stem);
      if (shard.Contains(position++)) entries_.push_back({{key, argument}});
      continue;
    }
    if (Specifier::ForReading(argument).script.empty())
      Fail("{}: a list of recordings is read with scp:", argument);
    const auto list = std::make_shared<const TableSource>(argument);
    if (list->Lines().empty()) Fail("{} is empty: it lists no recording", argument);
    for (const ScriptLine &line : list->Lines()) {
      if (line.range) Fail("{}: a recording takes no range", list->Describe(line.key));
      if (shard.Contains(position++)) entries_.push_back({line, list});
    }
  }
}

void Recordings::Read(size_t i, const AudioOptions &options, const AudioUser &use) const {
  const auto &[line, list] = entries_[i];
  InContext(list ? list->Describe(line.key) : "", [&] {
    Input input(line.location);
    InContext(input.Name(), [&] { ReadAudio(input, options, use); });
    input.Close();
  });
}

}  // namespace nnetkit
