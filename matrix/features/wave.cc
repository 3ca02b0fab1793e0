// Decodes audio files with libsndfile, and makes up for what it leaves unchecked.

#include "matrix/features/wave.h"

#include <sndfile.h>

#include <array>
#include <cmath>
#include <cstring>
#include <mutex>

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

/// A file that libsndfile has opened.
class SoundFile {
 public:
  explicit SoundFile(MemoryFile memory) : memory_(memory) {
    SF_VIRTUAL_IO io{MemoryFile::Length, MemoryFile::Seek, MemoryFile::Read, nullptr,
                     MemoryFile::Tell};
    // libsndfile keeps the cause of a failed opening in one place for the whole process.
    static std::mutex opening;
    const std::lock_guard lock(opening);
    file_ = sf_open_virtual(&io, SFM_READ, &info, &memory_);
    if (file_ == nullptr) {
      Fail(R"(cannot read this as audio: {} A command may convert it, as in "{}" or "{}")",
           sf_strerror(nullptr), "ffmpeg -i FILE -f wav - |", "sph2pipe -f wav FILE |");
    }
  }
  SoundFile(const SoundFile &) = delete;
  ~SoundFile() { sf_close(file_); }

  /// Fills as many of the rows as it can, with a full scale of 1, and returns their number.
  int64 Read(MatrixView rows) {
    const int64 count = sf_readf_float(file_, rows.data, rows.rows);
    if (sf_error(file_) != 0) Fail("the audio is damaged or cut short: {}", sf_strerror(file_));
    return count;
  }
  size_t BytesRead() const { return std::min<size_t>(memory_.position, memory_.body.size()); }

  SF_INFO info{};

 private:
  MemoryFile memory_;
  SNDFILE *file_;
};

Decoded Decode(MemoryFile memory) {
  SoundFile file(memory);
  // A compressed format's length is only a claim, so the matrix grows as samples are decoded.
  Matrix samples(0, file.info.channels);
  int32 done = 0;
  for (int64 room = memory.RealSize() / samples.NumCols() + 1; done == samples.NumRows();
       room *= 2) {
    if (done == INT32_MAX) Fail("the recording is too long: over {} samples", INT32_MAX);
    samples.ResizeRows(static_cast<int32>(std::min<int64>(room, INT32_MAX)));
    done += static_cast<int32>(file.Read(samples.View().RowRange(done, samples.NumRows() - done)));
  }
  samples.ResizeRows(done);
  return {file.info, std::move(samples)};
}

/// libsndfile stops where an MP3's length tag says or, without one, where the first frame's rate
/// and the size of the file suggest. No rate is 64 times another, so with the size exaggerated that
/// much, and no tag, it reads to the end. The result refers to `header`.
MemoryFile AllMp3Frames(std::string_view bytes, const std::optional<Mp3LengthTag> &tag,
                        std::string &header) {
  constexpr sf_count_t kExaggeration = 64;
  header = tag ? std::string(bytes.substr(0, tag->position)) + '\0' : "";
  return {header, bytes.substr(header.size()), kExaggeration};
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
      std::string header;
      Decoded all = Decode(AllMp3Frames(bytes, tag, header));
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

bool DecodeInBlocks(std::string_view bytes, const std::string &name, const AudioBlockUser &use) {
  constexpr int32 kBlockSamples = 1 << 17;
  const size_t total = bytes.size();
  int32 rate = 0;
  do {
    const AudioExtent extent = MeasureAudio(bytes);
    if (!extent.shortfall.empty()) Fail("the audio is cut short: {}", extent.shortfall);
    const std::string_view file = bytes.substr(0, extent.size);
    std::optional<SoundFile> sound;
    sound.emplace(MemoryFile{extent.header, file.substr(extent.replaced)});
    const int container = sound->info.format & SF_FORMAT_TYPEMASK;
    const int coding = sound->info.format & SF_FORMAT_SUBMASK;
    const bool floats = coding == SF_FORMAT_FLOAT || coding == SF_FORMAT_DOUBLE;
    if (floats && rate == 0) return false;
    if (floats || (rate != 0 && rate != sound->info.samplerate)) {
      Fail("it joins recordings that differ in their rate or their coding");
    }
    rate = sound->info.samplerate;

    int64 promised = extent.promised_samples.value_or(0);
    if (container == SF_FORMAT_FLAC && sound->info.frames != SF_COUNT_MAX)
      promised = sound->info.frames;
    std::string mp3_header;
    if (container == SF_FORMAT_MPEG) {
      const std::optional<Mp3LengthTag> tag = FindMp3LengthTag(file);
      if (tag) promised = sound->info.frames;
      if (!tag || tag->more_follows) sound.emplace(AllMp3Frames(file, tag, mp3_header));
    }
    if (!extent.repair.empty()) Warn("{}: {}", name, extent.repair);

    Matrix block(DivideUp(kBlockSamples, sound->info.channels), sound->info.channels);
    int64 done = 0;
    while (const auto count = static_cast<int32>(sound->Read(block))) {
      done += count;
      for (float &sample : std::span(block.View().data, block.View().Size())) sample *= kFullScale;
      use(rate, block.View().RowRange(0, count), total - bytes.size() + sound->BytesRead());
    }
    if (done < promised) Fail("the audio is cut short: it has {} of {} samples", done, promised);
    bytes.remove_prefix(extent.size);
  } while (!bytes.empty());
  return true;
}

template class RandomAccessReader<Wave>;

}  // namespace nnetkit
