// Lays out each format, and escapes words so that they stay text in it.

#include "speech/text/result-writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "matrix/error.h"

namespace nnetkit {
namespace {

/// The members of a JSON object.
std::string JsonWord(const Word &word, std::string_view name = "word") {
  return fmt::format(R"("{}": {}, "start": {:.3f}, "end": {:.3f}, "confidence": {:.4f})", name,
                     JsonString(word.text), word.start, word.end, word.confidence);
}

/// A JSON array of objects, whose members `members` gives.
std::string JsonObjects(const auto &items, const auto &members) {
  std::string text = "[";
  for (const auto &item : items)
    text += fmt::format("{}{{{}}}", text.size() > 1 ? ", " : "", members(item));
  return text + "]";
}

std::string JsonSentence(const Sentence &sentence) {
  return fmt::format(R"("text": {}, "words": {})", JsonString(sentence.Text()),
                     JsonObjects(sentence.words, [](const Word &word) { return JsonWord(word); }));
}

std::string JsonUtterance(const Recognition &result) {
  const auto alternative = [](const Sentence &sentence) {
    return fmt::format(R"("score": {:.3f}, {})", sentence.score, JsonSentence(sentence));
  };
  return fmt::format(R"({{"start": {:.3f}, "end": {:.3f}, {}{}}})", result.start, result.end,
                     JsonSentence(result),
                     result.alternatives.empty()
                         ? ""
                         : R"(, "alternatives": )" + JsonObjects(result.alternatives, alternative));
}

std::string CueTime(double seconds, char decimal_mark) {
  const int64 ms = std::llround(1000 * seconds);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3600000, ms / 60000 % 60, ms / 1000 % 60,
                     decimal_mark, ms % 1000);
}

/// Players read tags in both kinds of subtitles, and "{\" in SRT. An SRT player may not know
/// entities, so there an ampersand is left alone unless it could start one.
std::string CueText(std::string_view word, bool vtt) {
  const bool may_be_entity = vtt || word.find(';') != std::string_view::npos;
  std::string text;
  for (const char c : word) {
    if (c == '\\' && !vtt && text.ends_with('{')) text += "\u2060";
    text += c == '<'                    ? "&lt;"
            : c == '>'                  ? "&gt;"
            : c == '&' && may_be_entity ? "&amp;"
                                        : std::string(1, c);
  }
  return text;
}

std::string TextGridTier(int32 number, std::string_view name, std::span<const Word> items,
                         double duration) {
  std::string intervals;
  int64 count = 0;
  double time = 0;
  const auto add = [&](double end, std::string_view label) {
    if (end <= time) return;
    std::string quoted;
    for (const char c : label) quoted.append(c == '"' ? 2 : 1, c);
    intervals += fmt::format(
        "        intervals [{}]:\n            xmin = {:.6f}\n            xmax = {:.6f}\n           "
        " text = \"{}\"\n",
        ++count, std::exchange(time, end), end, quoted);
  };
  for (const Word &item : items) {
    add(item.start, "");
    add(item.end, item.text);
  }
  add(duration, "");
  return fmt::format(
      "    item [{}]:\n        class = \"IntervalTier\"\n        name = \"{}\"\n        xmin = 0\n"
      "        xmax = {:.6f}\n        intervals: size = {}\n{}",
      number, name, duration, count, intervals);
}

}  // namespace

bool HoldsOneRecording(ResultFormat format) {
  return format == ResultFormat::kSrt || format == ResultFormat::kVtt ||
         format == ResultFormat::kTextGrid;
}

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string ResultWriter::Opening() {
  const bool first = !std::exchange(open_, true);
  switch (options_.format) {
    case ResultFormat::kText:
      return !first ? " " : options_.text_has_key ? key_ + " " : "";
    case ResultFormat::kJson:
      return first ? fmt::format(R"({{"key": {}, "utterances": [)", JsonString(key_)) : ", ";
    case ResultFormat::kVtt:
      return first ? "WEBVTT\n\n" : "";
    default:
      return "";
  }
}

std::string ResultWriter::Ctm(std::span<const Word> words) const {
  std::string text;
  for (const Word &word : words) {
    text += fmt::format("{} 1 {:.2f} {:.2f} {} {:.4f}\n", key_, word.start, word.end - word.start,
                        word.text, word.confidence);
  }
  return text;
}

/// A cue ends at a pause, or before it grows too long to read.
std::string ResultWriter::Cues(std::span<const Word> words) {
  constexpr double kLongestPause = 0.8, kLongestCue = 5;
  constexpr int64 kMostLetters = 42;
  const bool vtt = options_.format == ResultFormat::kVtt;
  const auto letters = [](const Word &word) {
    return 1 + std::ranges::count_if(word.text, [](char c) { return (c & 0xc0) != 0x80; });
  };
  std::string text;
  for (size_t first = 0, end; first < words.size(); first = end) {
    std::string line = CueText(words[first].text, vtt);
    int64 length = letters(words[first]) - 1;
    for (end = first + 1;
         end < words.size() && words[end].start - words[end - 1].end < kLongestPause &&
         words[end].end - words[first].start <= kLongestCue &&
         (length += letters(words[end])) <= kMostLetters;
         ++end) {
      line += " " + CueText(words[end].text, vtt);
    }
    const char mark = vtt ? '.' : ',';
    text += fmt::format("{}\n{} --> {}\n{}\n\n", ++num_cues_, CueTime(words[first].start, mark),
                        CueTime(words[end - 1].end, mark), line);
  }
  return text;
}

std::string ResultWriter::Add(const Recognition &result) {
  if (result.words.empty()) return "";
  std::string text = Opening();
  switch (options_.format) {
    case ResultFormat::kText:
      text += result.Text();
      break;
    case ResultFormat::kJson:
      text += JsonUtterance(result);
      break;
    case ResultFormat::kCtm:
      return Ctm(result.words);
    default:
      return text + Cues(result.words);
  }
  if (!options_.live) return text;
  open_ = false;
  return text + (options_.format == ResultFormat::kJson ? "]}\n" : "\n");
}

std::string ResultWriter::Finish() {
  const bool has_lines =
      options_.format == ResultFormat::kText || options_.format == ResultFormat::kJson;
  if (has_lines && options_.live) return "";
  const std::string opening = open_ ? "" : Opening();
  if (options_.format == ResultFormat::kText) return opening.empty() ? "\n" : key_ + "\n";
  return has_lines ? opening + "]}\n" : opening;
}

std::string ResultWriter::Alignment(std::span<const AlignedWord> aligned, double duration) {
  std::vector<Word> words(aligned.begin(), aligned.end()), phones;
  for (const AlignedWord &word : aligned)
    phones.insert(phones.end(), word.phones.begin(), word.phones.end());
  if (options_.format == ResultFormat::kCtm) return Ctm(options_.phones ? phones : words);
  if (options_.format == ResultFormat::kJson) {
    const auto phone = [](const Word &item) { return JsonWord(item, "phone"); };
    const auto word = [&](const AlignedWord &item) {
      return fmt::format(
          R"({}, "typed": {}{})", JsonWord(item), JsonString(item.typed),
          options_.phones ? R"(, "phones": )" + JsonObjects(item.phones, phone) : "");
    };
    return fmt::format("{{\"key\": {}, \"words\": {}}}\n", JsonString(key_),
                       JsonObjects(aligned, word));
  }

  for (size_t w = 0; w < words.size(); ++w) words[w].text = aligned[w].typed;
  if (options_.format != ResultFormat::kTextGrid) {
    const std::string opening = Opening();
    return opening + Cues(words);
  }
  if (!words.empty()) duration = std::max(duration, words.back().end);
  return fmt::format(
      "File type = \"ooTextFile\"\nObject class = \"TextGrid\"\n\nxmin = 0\nxmax = {:.6f}\ntiers? "
      "<exists>\n"
      "size = {}\nitem []:\n{}{}",
      duration, options_.phones ? 2 : 1, TextGridTier(1, "words", words, duration),
      options_.phones ? TextGridTier(2, "phones", phones, duration) : "");
}

}  // namespace nnetkit
