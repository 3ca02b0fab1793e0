#include "matrix/features/wave.h"

#include <sndfile.h>

#include <bit>
#include <catch2/catch.hpp>
#include <random>

#include "matrix/features/utterances.h"
#include "tests/scratch.h"

namespace nnetkit {
namespace {

using Catch::Contains;
using namespace std::string_literals;

std::string Bytes(uint64 value, int count) {
  return {reinterpret_cast<const char *>(&value), static_cast<size_t>(count)};
}

/// Mono at 8 kHz. Format 1 is PCM and 3 is float.
std::string WavFile(int format, int width, const std::string &data, bool extensible = false) {
  std::string layout = Bytes(extensible ? 0xfffe : format, 2) + Bytes(1, 2) + Bytes(8000, 4) +
                       Bytes(8000L * width, 4) + Bytes(width, 2) + Bytes(8L * width, 2);
  if (extensible) {
    layout += Bytes(22, 2) + Bytes(8L * width, 2) + Bytes(4, 4) + Bytes(format, 4) +
              "\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71"s;
  }
  const std::string body =
      "WAVEfmt " + Bytes(layout.size(), 4) + layout + "data" + Bytes(data.size(), 4) + data;
  return "RIFF" + Bytes(body.size(), 4) + body;
}

Vector Samples(const std::string &file) {
  Input input = Input::FromBytes(file);
  Wave wave;
  ReadValue(input, wave);
  CHECK(wave.sample_rate == 8000);
  return {wave.samples.View().data, wave.samples.View().data + wave.samples.NumRows()};
}

/// The samples as libsndfile writes them in `format`.
std::string Encoded(int format, const std::vector<short> &samples) {
  const ScratchFolder folder;
  SF_INFO info = {.samplerate = 8000, .channels = 1, .format = format};
  SNDFILE *file = sf_open("audio", SFM_WRITE, &info);
  REQUIRE(file != nullptr);
  sf_write_short(file, samples.data(), std::ssize(samples));
  sf_close(file);
  return ReadFile("audio");
}

/// Two seconds of noise, and then six of silence, which a codec stores at a far lower rate.
std::vector<short> NoiseThenSilence() {
  std::vector<short> samples(64000);
  std::mt19937 random(1);
  for (int i = 0; i < 16000; ++i) samples[i] = static_cast<short>(random() % 8000);
  return samples;
}

Vector Ramp() {
  Vector ramp(200);
  for (int i = 0; i < 200; ++i) ramp[i] = static_cast<float>(3 * i + 1);
  return ramp;
}

std::string RampWav() {
  std::string data;
  for (const float sample : Ramp()) data += Bytes(static_cast<uint64>(sample), 2);
  return WavFile(1, 2, data);
}

TEST_CASE("WAV files of every width give the same samples", "[features]") {
  const Vector expected = {16384, -8192};
  const std::string pcm16 = Bytes(0xe0004000, 4);
  for (const bool extensible : {false, true}) {
    CHECK(Samples(WavFile(1, 1, "\xc0\x60", extensible)) == expected);
    CHECK(Samples(WavFile(1, 2, pcm16, extensible)) == expected);
    CHECK(Samples(WavFile(1, 3, Bytes(0xe00000400000, 6), extensible)) == expected);
    CHECK(Samples(WavFile(1, 4, Bytes(0xe000000040000000, 8), extensible)) == expected);
    CHECK(Samples(WavFile(3, 4, Bytes(0xbe8000003f000000, 8), extensible)) == expected);
  }
  for (const uint32 unknown : {0u, 0x7ffff000u, 0xffffffffu}) {
    const std::string size = Bytes(unknown, 4);
    CHECK(Samples(WavFile(1, 2, pcm16).replace(4, 4, size).replace(40, 4, size)) == expected);
  }
  CHECK_THROWS_WITH(Samples(WavFile(1, 2, pcm16).substr(0, 30)), Contains("cut short"));
  CHECK_THROWS_WITH(Samples(WavFile(3, 4, Bytes(0x7fc00000, 4))), Contains("nan"));
  CHECK_THROWS_WITH(Samples("plain text, and no audio"), Contains("as audio"));
}

TEST_CASE("A file that holds less than it promises is refused, in every format", "[features]") {
  constexpr int kPcm = SF_FORMAT_PCM_16;
  const int format = GENERATE_COPY(
      as<int>{}, SF_FORMAT_WAV | kPcm, SF_FORMAT_WAV | kPcm | SF_ENDIAN_BIG, SF_FORMAT_RF64 | kPcm,
      SF_FORMAT_W64 | kPcm, SF_FORMAT_AIFF | kPcm, SF_FORMAT_AU | kPcm, SF_FORMAT_CAF | kPcm,
      SF_FORMAT_NIST | kPcm, SF_FORMAT_FLAC | kPcm, SF_FORMAT_WAV | SF_FORMAT_ULAW,
      SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_OGG | SF_FORMAT_OPUS,
      SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III);
  CAPTURE(format);
  const std::string file = Encoded(format, NoiseThenSilence());
  CHECK(Samples(file).size() == 64000);
  CHECK_THROWS_WITH(Samples(file.substr(0, file.size() * 3 / 4)), Contains("cut short"));
}

TEST_CASE("Files that were joined are read to the end of the last", "[features]") {
  const int format = GENERATE(as<int>{}, SF_FORMAT_WAV | SF_FORMAT_PCM_16,
                              SF_FORMAT_AIFF | SF_FORMAT_PCM_16, SF_FORMAT_OGG | SF_FORMAT_VORBIS);
  const std::string file = Encoded(format, NoiseThenSilence());
  CHECK(Samples(file + file).size() == 128000);
}

TEST_CASE("An MP3 of variable rate is read to its end, without a length tag", "[features]") {
  std::string file = Encoded(SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, NoiseThenSilence());
  CHECK(Samples(file + file).size() >= 128000);
  file.replace(file.find("Xing"), 4, 4, '\0');
  const size_t size = Samples(file).size();
  CHECK((size >= 64000 && size < 64000 + 4 * 1152));
}

TEST_CASE("WAV headers that recorders get wrong lose no samples", "[features]") {
  for (const uint32 data_size : {0, 100, 404, 436}) {
    CAPTURE(data_size);
    CHECK(Samples(RampWav().replace(40, 4, Bytes(data_size, 4))) == Ramp());
  }
  const std::string odd_chunk = "LIST" + Bytes(5, 4) + "INFOx";
  CHECK(Samples(RampWav().insert(36, odd_chunk)) == Ramp());
  CHECK(Samples(RampWav().insert(36, odd_chunk + '\0')) == Ramp());
  CHECK(Samples(RampWav() + odd_chunk) == Ramp());
  CHECK(Samples(RampWav() + "TAG" + std::string(125, 'x')) == Ramp());
}

TEST_CASE("Floats in the range of integers are scaled once", "[features]") {
  const auto file = [](float sample) {
    return WavFile(3, 4, Bytes(std::bit_cast<uint32>(sample), 4));
  };
  CHECK(Samples(file(1.5)) == Vector{49152});
  CHECK(Samples(file(-3000)) == Vector{-3000});
  CHECK_THROWS_WITH(Samples(file(2e9)), Contains("beyond the range"));
}

TEST_CASE("ESPnet's archives of audio are read in order and by offset", "[features]") {
  const ScratchFolder folder;
  const std::string flac = Encoded(SF_FORMAT_FLAC | SF_FORMAT_PCM_16, {5, -7, 9});
  const std::string value = "AUDIO\2" + Bytes(flac.size(), 2) + flac;
  WriteFile("audio.ark", "a " + value + "b " + value);
  WriteFile("wav.scp", "a audio.ark:2\nb audio.ark:" + std::to_string(value.size() + 4));
  UtteranceReader reader(GENERATE("ark:audio.ark", "scp:wav.scp"), {},
                         [](const std::string &, int64) { return true; });
  for (const char *key : {"a", "b"}) {
    const Utterance utterance = reader.Next().value_or(Utterance{});
    CHECK(utterance.key == key);
    CHECK(utterance.samples == Vector{5, -7, 9});
  }
}

}  // namespace
}  // namespace nnetkit
