#include "matrix/features/audio-headers.h"

#include <algorithm>
#include <array>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// An unsigned number in a header.
struct Field {
  size_t at;
  size_t width;
  bool big_endian;

  /// Bytes beyond the end count as 0.
  uint64 Read(std::string_view bytes) const {
    uint64 value = 0;
    for (size_t i = 0; i < width && at + i < bytes.size(); ++i) {
      value |= uint64{static_cast<uint8>(bytes[at + i])} << Shift(i);
    }
    return value;
  }

  void Write(uint64 value, std::string &bytes) const {
    if (width == 4) value = std::min<uint64>(value, UINT32_MAX);
    for (size_t i = 0; i < width; ++i) bytes[at + i] = static_cast<char>(value >> Shift(i));
  }

  /// Programs that write to a pipe cannot go back for the size, and give a huge one.
  bool IsPlaceholder(uint64 value) const { return value >= uint64{0x7f} << (8 * width - 8); }
  size_t Shift(size_t i) const { return 8 * (big_endian ? width - 1 - i : i); }
};

/// A format whose files are a header and then chunks: each a name, a size and that many bytes.
struct Container {
  std::string_view magic;
  std::string_view samples;  ///< The name of their chunk.
  size_t header;
  size_t name_width;
  size_t size_width;
  bool big_endian;
  size_t alignment;
  bool size_counts_header = false;

  size_t ChunkHeader() const { return name_width + size_width; }
  Field SizeOf(size_t chunk) const { return {chunk + name_width, size_width, big_endian}; }
  uint64 Overhead() const { return size_counts_header ? ChunkHeader() : 0; }
  uint64 Padding(uint64 size) const { return (alignment - size % alignment) % alignment; }

  uint64 BodySize(std::string_view bytes, size_t chunk) const {
    return std::max(SizeOf(chunk).Read(bytes), Overhead()) - Overhead();
  }

  bool IsChunk(std::string_view bytes, size_t at) const {
    if (at + ChunkHeader() > bytes.size()) return false;
    const std::string_view name = bytes.substr(at, 4);
    if (name == samples || name == "LIST") return true;
    return std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; }) &&
           BodySize(bytes, at) <= bytes.size() - at - ChunkHeader();
  }
};

constexpr auto kContainers = std::to_array<Container>({
    {"RIFF", "data", 12, 4, 4, false, 2},
    {"RIFX", "data", 12, 4, 4, true, 2},
    {"RF64", "data", 12, 4, 4, false, 2},
    {"riff", "data", 40, 16, 8, false, 8, true},  // Wave64
    {"FORM", "SSND", 12, 4, 4, true, 2},          // AIFF
    {"caff", "data", 8, 4, 8, true, 1},
});

/// RF64 keeps the sizes of the file and of its samples in a chunk of their own.
constexpr Field kRf64FileSize = {20, 8, false};
constexpr Field kRf64DataSize = {28, 8, false};

/// Whether bytes after the promised samples are tags or padding, and not more samples.
bool IsTrailer(std::string_view rest) {
  return rest.size() < 8 || rest.starts_with("ID3") || rest.starts_with("TAG") ||
         rest.starts_with("APETAGEX") || rest.find_first_not_of('\0') == std::string_view::npos;
}

/// How many of the `present` bytes are samples, when the header gives `promised` in `field`.
uint64 TrueSize(uint64 promised, uint64 present, Field field, bool ends_there,
                AudioExtent &extent) {
  // Some writers count the header in.
  const uint64 tolerance = std::min<uint64>(extent.header.size(), 128);
  if (promised <= present && ends_there) return promised;
  if (promised == 0 || (promised > present && field.IsPlaceholder(promised))) return present;
  if (promised > present + tolerance) {
    extent.shortfall = fmt::format("it has {} of {} bytes", present, promised);
  } else {
    extent.repair = fmt::format(
        "its header gives {} bytes of samples, but there are {}; reading those", promised, present);
  }
  return present;
}

/// Copies the chunks before the samples into `header`, each with its padding, and returns where the
/// chunk of samples starts.
size_t CopyLeadingChunks(const Container &format, std::string_view bytes, std::string &header) {
  header = bytes.substr(0, format.header);
  for (size_t at = format.header; at + format.ChunkHeader() <= bytes.size();) {
    if (bytes.substr(at, 4) == format.samples) return at;
    const uint64 size = format.BodySize(bytes, at);
    if (size > bytes.size()) break;
    header.append(bytes.substr(at, format.ChunkHeader() + size)).append(format.Padding(size), '\0');
    at += format.ChunkHeader() + size;
    const bool unpadded =
        format.IsChunk(bytes, at) && (bytes.substr(at, 4) == format.samples ||
                                      !format.IsChunk(bytes, at + format.Padding(size)));
    if (!unpadded) at += format.Padding(size);
  }
  Fail("the audio is cut short before its samples");
}

AudioExtent MeasureChunks(const Container &format, std::string_view bytes) {
  AudioExtent extent = {bytes.size()};
  std::string &header = extent.header;
  const size_t chunk = CopyLeadingChunks(format, bytes, header);
  const bool rf64 = format.magic == "RF64" && header.size() >= kRf64DataSize.at + 8;
  const Field field = rf64 ? kRf64DataSize : format.SizeOf(header.size());
  header.append(bytes.substr(chunk, format.ChunkHeader()));
  const size_t start = extent.replaced = chunk + format.ChunkHeader();

  const uint64 promised = rf64 ? field.Read(header) : format.BodySize(bytes, chunk);
  const size_t end = start + std::min(promised, bytes.size() - start);
  size_t next = std::min(end + format.Padding(promised), bytes.size());
  if (!format.IsChunk(bytes, next) && format.IsChunk(bytes, end)) next = end;
  const bool ends_there =
      format.IsChunk(bytes, next) || (promised > 0 && IsTrailer(bytes.substr(next)));
  const uint64 size = TrueSize(promised, bytes.size() - start, field, ends_there, extent);
  // More chunks may follow the samples, and then another file.
  while (size == promised && format.IsChunk(bytes, next) && extent.size == bytes.size()) {
    if (bytes.substr(next, 4) == format.magic) extent.size = next;
    const uint64 body = std::min(format.BodySize(bytes, next), bytes.size());
    next += format.ChunkHeader() + body + format.Padding(body);
  }

  field.Write(size + format.Overhead(), header);
  if (format.magic == "caff") return extent;  // It alone does not give the size of the whole.
  const uint64 whole = header.size() + extent.size - start - format.ChunkHeader();
  (rf64 ? kRf64FileSize : format.SizeOf(0)).Write(whole + format.Overhead(), header);
  return extent;
}

AudioExtent MeasureAu(std::string_view bytes, bool big_endian) {
  constexpr size_t kLeastHeader = 24;
  const uint64 start = Field{4, 4, big_endian}.Read(bytes);
  if (start < kLeastHeader || start > bytes.size())
    Fail("the audio is cut short before its samples");
  AudioExtent extent = {bytes.size(), std::string(bytes.substr(0, start)), start};
  const Field field = {8, 4, big_endian};
  const uint64 promised = field.Read(bytes), present = bytes.size() - start;
  const bool ends_there = IsTrailer(bytes.substr(start + std::min(promised, present)));
  field.Write(TrueSize(promised, present, field, ends_there, extent), extent.header);
  return extent;
}

/// Its header is text, with a line such as "sample_count -i 8000".
AudioExtent MeasureSphere(std::string_view bytes) {
  AudioExtent extent = {bytes.size()};
  const size_t end = bytes.find("end_head");
  if (end == std::string_view::npos) Fail("the audio is cut short before its samples");
  for (const std::string_view line : Split(bytes.substr(0, end), "\n")) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() != 3 || words[0] != "sample_count") continue;
    extent.promised_samples = InContext("sample_count", [&] { return Parse<int64>(words[2]); });
  }
  return extent;
}

/// An Ogg file is pages, of which the last is marked.
AudioExtent MeasureOgg(std::string_view bytes) {
  constexpr size_t kFlagsAt = 5, kSegmentsAt = 26, kPageHeader = 27;
  constexpr uint8 kLastPage = 4;
  bool ended = false;
  size_t at = 0;
  while (at + kPageHeader <= bytes.size() && bytes.substr(at, 4) == "OggS") {
    if (ended) return {at};
    ended = (bytes[at + kFlagsAt] & kLastPage) != 0;
    const auto segments = static_cast<uint8>(bytes[at + kSegmentsAt]);
    for (const uint8 size : bytes.substr(at + kPageHeader, segments)) at += size;
    at += kPageHeader + segments;
  }
  if (ended && at <= bytes.size()) return {bytes.size()};
  return {.size = bytes.size(), .shortfall = "its last Ogg page is missing"};
}

}  // namespace

AudioExtent MeasureAudio(std::string_view bytes) {
  const bool other_iff =
      bytes.starts_with("FORM") && bytes.size() >= 12 && bytes.substr(8, 3) != "AIF";
  for (const Container &format : kContainers) {
    if (bytes.starts_with(format.magic) && !other_iff) return MeasureChunks(format, bytes);
  }
  if (bytes.starts_with(".snd") || bytes.starts_with("dns."))
    return MeasureAu(bytes, bytes[0] == '.');
  if (bytes.starts_with("NIST_1A")) return MeasureSphere(bytes);
  if (bytes.starts_with("OggS")) return MeasureOgg(bytes);
  return {bytes.size()};
}

std::optional<Mp3LengthTag> FindMp3LengthTag(std::string_view bytes) {
  constexpr size_t kId3Header = 10, kTagWithin = 48, kLargestTrailer = 1024;
  constexpr uint64 kHasFrames = 1, kHasBytes = 2;
  size_t frame = 0;
  // An ID3 tag's size is four digits of seven bits.
  while (frame + kId3Header <= bytes.size() && bytes.substr(frame, 3) == "ID3") {
    size_t size = 0;
    for (const uint8 digit : bytes.substr(frame + 6, 4)) size = size * 128 + digit % 128;
    frame += kId3Header + size;
  }
  frame = std::min(bytes.find('\xff', frame), bytes.size());
  const std::string_view start = bytes.substr(frame, kTagWithin);
  const size_t offset = std::min(start.find("Xing"), start.find("Info"));
  if (offset == std::string_view::npos) return std::nullopt;
  const auto word = [&](size_t i) { return Field{frame + offset + 4 * i, 4, true}.Read(bytes); };
  if ((word(1) & kHasFrames) == 0 || word(2) == 0) return std::nullopt;
  return Mp3LengthTag{frame + offset, (word(1) & kHasBytes) != 0 &&
                                          bytes.size() - frame > word(3) + kLargestTrailer};
}

}  // namespace nnetkit
