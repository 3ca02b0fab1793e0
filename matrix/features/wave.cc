#include "matrix/features/wave.h"

#include <sndfile.h>

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "matrix/features/audio-headers.h"
#include "matrix/io/raw-bytes.h"
#include "matrix/io/table-readers.h"
#include "matrix/log.h"

namespace nnetkit {
namespace {

constexpr float kFullScale = 32768;

std::vector<char> ReadToEnd(Input &input) {
  std::vector<char> bytes;
  while (const size_t size = input.Lookahead(1 << 16).size()) {
    bytes.resize(bytes.size() + size);
    input.Read(&bytes[bytes.size() - size], size);
  }
  return bytes;
}

/// ESPnet's form: "AUDIO", a byte n, a size in n bytes, and a file of that size.
std::vector<char> ReadWrappedFile(Input &input) {
  ReadRaw<std::array<char, 5>>(input);
  const auto width = ReadRaw<uint8>(input);
  uint64 size = 0;
  if (width > sizeof size) Fail("the data is damaged: it gives a size in {} bytes", width);
  input.Read(&size, width);
  return ReadRawArray<char>(input, size);
}

std::vector<char> ReadRecording(Input &input) {
  constexpr size_t kRiffHeader = 8;
  constexpr uint32 kUnknownSize = 0x7f000000;
  const std::string_view start = input.Lookahead(kRiffHeader);
  if (start.empty()) Fail("expected audio, but the file is empty");
  if (start.starts_with("AUDIO")) return ReadWrappedFile(input);
  const bool in_archive = input.Position() > 0;
  if (!in_archive) return ReadToEnd(input);
  if (start.size() < kRiffHeader || !start.starts_with("RIFF")) {
    Fail("expected WAV data, got {}; a list of files is read with scp:", Quoted(start));
  }
  uint32 size = 0;
  std::memcpy(&size, &start[4], sizeof size);
  if (size > 0 && size < kUnknownSize) return ReadRawArray<char>(input, size + kRiffHeader);
  std::vector<char> bytes = ReadToEnd(input);
  if (std::string_view(bytes.data(), bytes.size()).find("WAVEfmt ", 16) != std::string_view::npos) {
    Fail("its WAV header gives no size, so it cannot be told from the next entry");
  }
  return bytes;
}

/// The file interface that libsndfile wants, over bytes in memory.
struct MemoryFile {
  static MemoryFile &Of(void *self) { return *static_cast<MemoryFile *>(self); }
  static sf_count_t Length(void *self) { return Of(self).RealSize() * Of(self).exaggeration; }
  static sf_count_t Tell(void *self) { return Of(self).position; }

  static sf_count_t Seek(sf_count_t offset, int whence, void *self) {
    const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? Tell(self) : Length(self);
    return Of(self).position = base + std::clamp(offset, -base, Length(self) - base);
  }

  static sf_count_t Read(void *data, sf_count_t count, void *self) {
    MemoryFile &file = Of(self);
    // Reading on stops at the real end, but a look for tags at the pretended one finds zeros.
    const sf_count_t end = file.position > file.RealSize() ? Length(self) : file.RealSize();
    count = std::clamp<sf_count_t>(count, 0, end - file.position);
    char *to = static_cast<char *>(data);
    size_t skip = file.position, left = count;
    for (const std::string_view piece : {file.header, file.body}) {
      const size_t copied = skip < piece.size() ? piece.copy(to, left, skip) : 0;
      skip -= std::min(skip, piece.size());
      to += copied, left -= copied;
    }
    std::fill_n(to, left, 0);
    file.position += count;
    return count;
  }

  sf_count_t RealSize() const { return std::ssize(header) + std::ssize(body); }

  std::string_view header;
  std::string_view body;
  sf_count_t exaggeration = 1;
  sf_count_t position = 0;
};

struct Decoded {
  SF_INFO info{};
  Matrix samples;  ///< Full scale is 1.
};

Decoded Decode(MemoryFile memory) {
  SF_VIRTUAL_IO io{MemoryFile::Length, MemoryFile::Seek, MemoryFile::Read, nullptr,
                   MemoryFile::Tell};
  Decoded decoded;
  auto &[info, samples] = decoded;
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE *)> file(
      sf_open_virtual(&io, SFM_READ, &info, &memory), sf_close);
  if (!file) {
    Fail(R"(cannot read this as audio: {} A command may convert it, as in "{}" or "{}")",
         sf_strerror(nullptr), "ffmpeg -i FILE -f wav - |", "sph2pipe -f wav FILE |");
  }
  // A compressed format's length is only a claim, so the matrix grows as samples are decoded.
  samples = Matrix(0, info.channels);
  int64 done = 0;
  for (int64 room = memory.RealSize() / info.channels + 1; done == samples.NumRows(); room *= 2) {
    if (done == INT32_MAX) Fail("the recording is too long: over {} samples", INT32_MAX);
    samples.ResizeRows(static_cast<int32>(std::min<int64>(room, INT32_MAX)));
    done += sf_readf_float(file.get(), samples.View().Row(done), samples.NumRows() - done);
    if (sf_error(file.get()) != 0) {
      Fail("the audio is damaged or cut short: {}", sf_strerror(file.get()));
    }
  }
  samples.ResizeRows(static_cast<int32>(done));
  return decoded;
}

/// libsndfile stops where an MP3's length tag says or, without one, where the first frame's rate
/// and the size of the file suggest. No rate is 64 times another, so with the size exaggerated that
/// much, and no tag, it reads to the end.
Decoded DecodeAllMp3Frames(std::string_view bytes, const std::optional<Mp3LengthTag> &tag) {
  constexpr sf_count_t kExaggeration = 64;
  const std::string header = tag ? std::string(bytes.substr(0, tag->position)) + '\0' : "";
  return Decode({header, bytes.substr(header.size()), kExaggeration});
}

/// Decodes one file to its true end, and notes in `extent` if it is cut short.
Decoded DecodeFile(std::string_view bytes, AudioExtent &extent) {
  Decoded decoded = Decode({extent.header, bytes.substr(extent.replaced)});
  const int container = decoded.info.format & SF_FORMAT_TYPEMASK;
  const int64 claimed = decoded.info.frames;
  if (container == SF_FORMAT_FLAC && claimed != SF_COUNT_MAX) extent.promised_samples = claimed;
  if (container == SF_FORMAT_MPEG) {
    constexpr int64 kCodecPadding = 4 * 1152;  // Which only the tag tells from the sound.
    const std::optional<Mp3LengthTag> tag = FindMp3LengthTag(bytes);
    if (tag) extent.promised_samples = claimed;
    if (tag ? tag->more_follows : decoded.samples.NumRows() == claimed) {
      Decoded all = DecodeAllMp3Frames(bytes, tag);
      if (!tag || all.samples.NumRows() > claimed + kCodecPadding) decoded = std::move(all);
    }
  }
  if (decoded.samples.NumRows() < extent.promised_samples.value_or(0)) {
    extent.shortfall =
        fmt::format("it has {} of {} samples", decoded.samples.NumRows(), *extent.promised_samples);
  }
  return decoded;
}

/// Floats should lie within [-1, 1], and a mixture may pass that a little. But some programs store
/// the values of 16-bit integers as floats.
void ScaleToIntegerRange(Matrix &matrix, const std::string &name) {
  constexpr float kHeadroom = 16;
  const std::span samples(matrix.View().data, matrix.View().Size());
  float peak = 0;
  for (const float sample : samples) {
    if (!std::isfinite(sample)) Fail("the audio holds the sample value {}", sample);
    peak = std::max(peak, std::abs(sample));
  }
  if (peak > kHeadroom * kFullScale) {
    Fail("its samples reach {}, beyond the range of both floats and 16-bit integers", peak);
  }
  if (peak > kHeadroom) {
    Warn("{}: its float samples reach {}, so their range is taken to be that of 16-bit integers",
         name, peak);
    return;
  }
  for (float &sample : samples) sample *= kFullScale;
}

void Append(Decoded &&part, Wave &wave) {
  if (wave.sample_rate == 0) {
    wave = {part.info.samplerate, std::move(part.samples)};
    return;
  }
  if (part.info.samplerate != wave.sample_rate || part.info.channels != wave.samples.NumCols()) {
    Fail("it joins recordings that differ in their rate or their number of channels");
  }
  const int32 done = wave.samples.NumRows(), more = part.samples.NumRows();
  if (more > INT32_MAX - done) Fail("the recording is too long: over {} samples", INT32_MAX);
  wave.samples.ResizeRows(done + more);
  CopyMatrix(part.samples, wave.samples.View().RowRange(done, more));
}

}  // namespace

void ReadValue(Input &input, Wave &wave) {
  const std::vector<char> recording = ReadRecording(input);
  std::string_view bytes(recording.data(), recording.size());
  const bool is_stream = !input.Holds(0) && !input.IsGzipped();
  wave = {};
  do {
    AudioExtent extent = MeasureAudio(bytes);
    const bool was_short = !extent.shortfall.empty();
    // A command may only have estimated the size of a WAV file that it was about to write.
    const bool estimated = was_short && is_stream && bytes.starts_with("RIFF");
    if (!was_short || estimated) Append(DecodeFile(bytes.substr(0, extent.size), extent), wave);
    if (estimated) {
      Warn("{}: the audio is cut short: {}", input.Name(), extent.shortfall);
    } else if (!extent.shortfall.empty()) {
      Fail("the audio is cut short: {}", extent.shortfall);
    }
    if (!extent.repair.empty()) Warn("{}: {}", input.Name(), extent.repair);
    bytes.remove_prefix(extent.size);
  } while (!bytes.empty());
  ScaleToIntegerRange(wave.samples, input.Name());
}

Vector Resample(ConstVectorView signal, int32 from_rate, int32 to_rate) {
  using std::numbers::pi;
  constexpr double kZeroCrossings = 6;
  // Times are in input samples. Output i + phases lies a whole number of them after output i, so
  // the two share their weights.
  const int64 phases = to_rate / std::gcd(from_rate, to_rate);
  const int64 period = from_rate / std::gcd(from_rate, to_rate);
  const double cutoff = 0.99 * 0.5 * std::min(from_rate, to_rate) / from_rate;
  const double reach = kZeroCrossings / (2 * cutoff);

  Vector result(DivideUp(std::ssize(signal) * phases, period)), weights;
  for (int64 phase = 0; phase < std::min(phases, std::ssize(result)); ++phase) {
    const double time = static_cast<double>(phase * period) / static_cast<double>(phases);
    auto first = static_cast<int64>(std::ceil(time - reach));
    weights.clear();
    for (double t = static_cast<double>(first) - time; t < reach; t += 1) {
      const double sinc =
          std::abs(t) < 1e-9 ? 2 * cutoff : std::sin(2 * pi * cutoff * t) / (pi * t);
      weights.push_back(static_cast<float>(sinc * 0.5 * (1 + std::cos(pi * t / reach))));
    }
    for (int64 i = phase; i < std::ssize(result); i += phases, first += period) {
      const int64 end = std::min(first + std::ssize(weights), std::ssize(signal));
      for (int64 s = std::max<int64>(first, 0); s < end; ++s)
        result[i] += weights[s - first] * signal[s];
    }
  }
  return result;
}

template class RandomAccessReader<Wave>;

}  // namespace nnetkit
