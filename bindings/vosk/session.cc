// Vosk's states of a recogniser, and what each call does in them.

#include "bindings/vosk/session.h"

#include "bindings/vosk/messages.h"
#include "matrix/error.h"

namespace nnetkit::vosk {

Session::Session(const SpeechModel &model, float sample_rate)
    : model_(model), recognizer_(model, sample_rate), model_rules_(recognizer_.Endpoints()) {}

void Session::SetGrammar(std::string_view json) {
  if (running_) Fail("a grammar cannot be set during an utterance; take its result first");
  const std::vector<std::string> phrases = ParsePhrases(json);
  std::optional<Grammar> grammar;
  if (!phrases.empty())
    grammar.emplace(model_, phrases, Grammar::Options{.skip_unknown_words = true});
  if (std::exchange(has_audio_, false)) recognizer_.Finish();
  recognizer_.SetGrammar(grammar ? &*grammar : nullptr);
}

void Session::SetAlternatives(int32 count) {
  recognizer_.SetAlternatives(std::max(count, 0));
  num_alternatives_ = std::max(count, 0);
}

void Session::ScaleEndpointDelays(float factor) {
  EndpointRules &endpoints = recognizer_.Endpoints() = model_rules_;
  for (EndpointRule &rule : std::span(endpoints.rules).subspan(1, 3)) rule.min_silence *= factor;
}

void Session::SetEndpointDelays(float before, float after, float longest) {
  auto &rules = (recognizer_.Endpoints() = model_rules_).rules;
  rules[0].min_silence = before;
  rules[1].min_silence = after;
  rules[2].min_silence = after + 0.5f;
  rules[3].min_silence = after + 1;
  rules[4].min_length = longest;
}

void Session::Keep(Recognition later) {
  if (!waiting_ || waiting_->words.empty()) {
    waiting_ = std::move(later);
    return;
  }
  if (later.words.empty()) return;
  // Only the last utterance varies among the alternatives.
  const auto prepend = [&](Sentence &sentence) {
    sentence.words.insert(sentence.words.begin(), waiting_->words.begin(), waiting_->words.end());
    sentence.score += waiting_->score;
  };
  for (Sentence &sentence : later.alternatives) prepend(sentence);
  waiting_->words.insert(waiting_->words.end(), later.words.begin(), later.words.end());
  waiting_->score += later.score;
  waiting_->alternatives = std::move(later.alternatives);
  if (later.speaker_frames > waiting_->speaker_frames) {
    waiting_->speaker = std::move(later.speaker);
    waiting_->speaker_frames = later.speaker_frames;
  }
}

bool Session::Accept(ConstVectorView samples) {
  running_ = has_audio_ = true;
  at_endpoint_ = false;
  for (Recognition &result : recognizer_.Accept(samples)) Keep(std::move(result));
  at_endpoint_ = waiting_ && recognizer_.Partial().words.empty();
  return at_endpoint_;
}

bool Session::AcceptBytes(std::string_view bytes) {
  const std::string all = odd_byte_.append(bytes);
  std::vector<std::int16_t> integers(all.size() / 2);
  all.copy(reinterpret_cast<char *>(integers.data()), 2 * integers.size());
  odd_byte_ = all.substr(2 * integers.size());
  return Accept(Vector(integers.begin(), integers.end()));
}

const std::string &Session::Format(const Recognition &result) {
  if (num_alternatives_ == 0) return text_ = ResultJson(result, with_words);
  if (result.alternatives.empty()) {
    Recognition alone = result;
    alone.alternatives = {result};
    return Format(alone);
  }
  return text_ = nlsml ? AlternativesNlsml(result) : AlternativesJson(result, with_words);
}

const std::string &Session::NoResult() {
  if (num_alternatives_ == 0) return text_ = R"({"text": ""})";
  return Format({{.score = 1}});
}

const std::string &Session::TakeWaiting() {
  running_ = at_endpoint_ = false;
  return Format(*std::exchange(waiting_, std::nullopt));
}

const std::string &Session::Result() {
  if (!running_) return NoResult();
  if (!at_endpoint_) Keep(recognizer_.EndUtterance());
  return TakeWaiting();
}

const std::string &Session::PartialResult() {
  if (!running_) return NoResult();
  Sentence sentence = recognizer_.Partial(with_partial_words);
  if (waiting_)
    sentence.words.insert(sentence.words.begin(), waiting_->words.begin(), waiting_->words.end());
  return text_ = PartialJson(sentence, with_partial_words);
}

// Audio that followed the last endpoint may hold words, even if no more has come since its result.
const std::string &Session::FinalResult() {
  if (!std::exchange(has_audio_, false)) return NoResult();
  odd_byte_.clear();
  for (Recognition &result : recognizer_.Finish()) Keep(std::move(result));
  return TakeWaiting();
}

void Session::Reset() {
  if (running_) recognizer_.EndUtterance();
  waiting_.reset();
  running_ = at_endpoint_ = false;
}

}  // namespace nnetkit::vosk
