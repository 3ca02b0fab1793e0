// The target for audio. libsndfile is not instrumented, so this tries our own reading of headers.

#include "matrix/features/wave.h"
#include "tests/fuzz/targets.h"

namespace nnetkit::fuzz {

void FuzzAudio(const std::string &bytes) {
  Input input = Input::FromBytes(bytes);
  if (input.Peek() == ' ') input.Get();  // What follows is then read as a value in an archive.
  Wave wave;
  ReadValue(input, wave);
}

Seeds AudioSeeds() {
  using namespace std::string_literals;
  const std::string samples = "\1\0\2\0\3\0\4\0"s;
  const std::string layout = "\1\0\1\0@\37\0\0\200>\0\0\2\0\20\0"s;
  const std::string chunks = "fmt \20\0\0\0"s + layout + "LIST\1\0\0\0xdata\10\0\0\0"s + samples;
  const std::string wav = "RIFF\65\0\0\0WAVE"s + chunks;
  const std::string id_end(12, '\1');
  std::string sphere =
      "NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 8000\nsample_n_bytes -i 2\n"
      "sample_byte_format -s2 01\nsample_count -i 4\nend_head\n";
  sphere.resize(1024, ' ');
  std::string mp3_frame =
      "\377\343\30\304"s + std::string(9, '\0') + "Xing\0\0\0\3\0\0\0\2\0\0\0\330"s;
  mp3_frame.resize(72);
  return {
      wav,
      wav + wav,
      " " + wav,
      " AUDIO\1"s + static_cast<char>(wav.size()) + wav,
      "RF64\377\377\377\377WAVEds64\34\0\0\0"s + std::string(28, '\0') + chunks,
      "RIFX\0\0\0\0WAVEdata\0\0\0\10"s + samples,
      "riff" + id_end + std::string(8, '\0') + "wave" + id_end + "data" + id_end +
          "\40\0\0\0\0\0\0\0"s + samples,
      "FORM\0\0\0\66AIFFCOMM\0\0\0\22\0\1\0\0\0\4\0\20@\13\372\0\0\0\0\0\0\0SSND\0\0\0\20"s +
          std::string(8, '\0') + samples,
      "caff\0\1\0\0data\0\0\0\0\0\0\0\10"s + samples,
      ".snd\0\0\0\30\0\0\0\10\0\0\0\3\0\0\37@\0\0\0\1"s + samples,
      sphere + samples,
      "OggS\0\4"s + std::string(20, '\0') + "\1\10" + samples,
      "ID3\3\0\0\0\0\0\1x"s + mp3_frame + mp3_frame + mp3_frame,
  };
}

}  // namespace nnetkit::fuzz
