// Pairs a data folder's recordings with their transcripts, and cuts the long ones.

#include "speech/fine-tune/sentences.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "matrix/error.h"
#include "matrix/log.h"
#include "matrix/text.h"
#include "speech/aligner.h"
#include "speech/model/parts.h"
#include "speech/text/transcript.h"

namespace nnetkit {
namespace {

using Transcripts = std::map<std::string, std::string>;

bool IsNamedAsAudio(const std::filesystem::path &file) {
  static const std::set<std::string> extensions = {".aif", ".aiff", ".au",  ".flac", ".mp3",
                                                   ".ogg", ".opus", ".raw", ".sph",  ".wav"};
  return extensions.contains(Lowercase(file.extension().string()));
}

/// Takes the line that names the recording `key` with its extension, if there is one.
Transcripts::node_type ExtractByFileName(const std::string &key, Transcripts &lines) {
  for (auto line = lines.lower_bound(key + '.');
       line != lines.end() && line->first.starts_with(key + '.'); ++line) {
    if (std::filesystem::path(line->first).stem() == key && IsNamedAsAudio(line->first))
      return lines.extract(line);
  }
  return {};
}

Recordings FindRecordings(const std::filesystem::path &folder) {
  if (exists(folder / "segments")) {
    Fail("{} cannot be used: give each whole recording's words in text, and it is cut at pauses",
         (folder / "segments").string());
  }
  if (exists(folder / "wav.scp")) return {{"scp:" + (folder / "wav.scp").string()}, {}};
  std::vector<std::string> files;
  for (const std::filesystem::path &file : std::filesystem::directory_iterator(folder)) {
    const bool hidden = file.filename().string().starts_with('.');
    if (!hidden && IsNamedAsAudio(file)) files.push_back(file);
  }
  if (files.empty()) Fail("{} has no wav.scp, and no recordings such as .wav", folder.string());
  std::ranges::sort(files);
  return {files, {}};
}

/// Why the model cannot learn from this transcript, or nothing.
std::string ObjectionTo(std::string_view text, const Language &language) {
  try {
    return Transcript(language, text).words.empty() ? "its transcript has no words" : "";
  } catch (const UnknownWord &error) {
    return error.what();
  }
}

/// Cuts in the middle of a pause once a piece has some seconds, or between any words if none comes.
void AddPieces(const SpeechModel &model, const SpokenSentence &whole,
               std::vector<SpokenSentence> &pieces) {
  constexpr double kShortestPiece = 3, kLongestPiece = 12, kShortestPause = 0.15;
  Aligner aligner(model, whole.text, whole.sample_rate);
  aligner.Accept(whole.samples);
  const std::vector<AlignedWord> words = aligner.Finish();
  const auto sample_at = [&](double seconds) {
    return whole.samples.begin() +
           std::min<int64>(std::llround(seconds * whole.sample_rate), std::ssize(whole.samples));
  };
  double start = 0;
  std::string text;
  for (size_t w = 0; w < words.size(); ++w) {
    text += words[w].typed + ' ';
    const bool last = w + 1 == words.size();
    const double pause = last ? 0 : words[w + 1].start - words[w].end;
    const double end = last ? whole.Seconds() : words[w].end + pause / 2;
    if (!last && end - start < (pause >= kShortestPause ? kShortestPiece : kLongestPiece)) continue;
    pieces.push_back({fmt::format("{} from {:.2f} s", whole.key, start), std::exchange(text, ""),
                      Vector(sample_at(start), sample_at(end)), whole.sample_rate});
    start = end;
  }
}

}  // namespace

std::vector<SpokenSentence> ReadSentences(const SpeechModel &model, const std::string &folder,
                                          const AudioOptions &options) {
  constexpr double kShortestSentence = 0.1, kLongestSentence = 20;
  if (!std::filesystem::is_directory(folder))
    Fail("{} is not a folder, with recordings and their text", folder);
  const std::string text_file = std::filesystem::path(folder) / "text";
  Transcripts unheard = ReadTranscripts(text_file);
  const Recordings recordings = FindRecordings(folder);
  std::vector<SpokenSentence> sentences;
  for (size_t i = 0; i < recordings.Size(); ++i) {
    const std::string &key = recordings.Key(i);
    auto line = unheard.extract(key);
    if (!line) line = ExtractByFileName(key, unheard);
    const std::string objection =
        !line ? text_file + " has no line for it"
              : InContext(fmt::format("{}: {}", text_file, Quoted(key)),
                          [&] { return ObjectionTo(line.mapped(), model.Parts().language); });
    if (!objection.empty()) {
      Warn("skipping {}: {}", Quoted(key), objection);
      continue;
    }
    SpokenSentence sentence = {key, line.mapped()};
    recordings.Read(i, options, [&](const AudioBlock &block) {
      sentence.samples.insert(sentence.samples.end(), block.samples.begin(), block.samples.end());
      sentence.sample_rate = block.rate;
    });
    if (sentence.Seconds() > kLongestSentence) {
      InContext(Quoted(key), [&] { AddPieces(model, sentence, sentences); });
    } else if (sentence.Seconds() < kShortestSentence) {
      Warn("skipping {}: it lasts only {:.2f} s", Quoted(key), sentence.Seconds());
    } else {
      sentences.push_back(std::move(sentence));
    }
  }
  for (const auto &[key, text] : unheard) Warn("skipping {}: it has no recording", Quoted(key));
  if (sentences.empty()) Fail("{} has no recording with a transcript that can be used", folder);
  return sentences;
}

}  // namespace nnetkit
