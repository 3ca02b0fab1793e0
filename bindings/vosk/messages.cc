// Builds Vosk's messages as JSON values, and prints them with its spacing.

#include "bindings/vosk/messages.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit::vosk {
namespace {

using nlohmann::json;

/// An object's members have a line each, in key order, and an array runs on. Reals have 6 decimals.
std::string Layout(const json &value, size_t depth = 1) {
  if (value.is_number_float()) return fmt::format("{:.6f}", value.get<double>());
  if (value.is_primitive()) return value.dump(-1, ' ', false, json::error_handler_t::replace);
  std::string text;
  for (const auto &[key, member] : value.items()) {
    if (!text.empty()) text += value.is_array() ? ", " : ",\n";
    if (value.is_object()) text += fmt::format("{:{}}\"{}\" : ", "", 2 * depth, key);
    text += Layout(member, depth + 1);
  }
  if (value.is_array()) return fmt::format("[{}]", text);
  return fmt::format("{{\n{}\n{}}}", text, std::string(2 * depth - 2, ' '));
}

void AddWords(const Sentence &sentence, bool with_confidence, const char *key, json &object) {
  for (const Word &word : sentence.words) {
    json entry = {{"word", word.text}, {"start", word.start}, {"end", word.end}};
    if (with_confidence) entry["conf"] = word.confidence;
    object[key].push_back(std::move(entry));
  }
}

void AddSpeaker(const Recognition &result, json &object) {
  if (result.speaker.empty()) return;
  object["spk"] = result.speaker;
  object["spk_frames"] = result.speaker_frames;
}

}  // namespace

std::vector<std::string> ParsePhrases(std::string_view text) {
  const json phrases = json::parse(text, nullptr, false);
  if (!phrases.is_array() || !std::ranges::all_of(phrases, &json::is_string)) {
    Fail("a grammar is a JSON array of phrases, got {}", Quoted(text));
  }
  return phrases;
}

std::string ResultJson(const Recognition &result, bool with_words) {
  json object = {{"text", result.Text()}};
  if (with_words) AddWords(result, true, "result", object);
  AddSpeaker(result, object);
  return Layout(object);
}

std::string PartialJson(const Sentence &sentence, bool with_words) {
  json object = {{"partial", sentence.Text()}};
  if (with_words) AddWords(sentence, true, "partial_result", object);
  return Layout(object);
}

std::string AlternativesJson(const Recognition &result, bool with_words) {
  json object;
  for (const Sentence &sentence : result.alternatives) {
    json entry = {{"text", sentence.Text()}, {"confidence", sentence.score}};
    if (with_words) AddWords(sentence, false, "result", entry);
    object["alternatives"].push_back(std::move(entry));
  }
  AddSpeaker(result, object);
  return Layout(object);
}

std::string AlternativesNlsml(const Recognition &result) {
  std::string xml = "<?xml version=\"1.0\"?>\n<result grammar=\"default\">\n";
  for (const Sentence &sentence : result.alternatives) {
    std::string text;
    for (const char c : sentence.Text()) {
      text += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
    }
    xml += fmt::format(
        "<interpretation grammar=\"default\" confidence=\"{0:g}\">\n<input "
        "mode=\"speech\">{1}</input>\n"
        "<instance>{1}</instance>\n</interpretation>\n",
        sentence.score, text);
  }
  return xml + "</result>\n";
}

}  // namespace nnetkit::vosk
