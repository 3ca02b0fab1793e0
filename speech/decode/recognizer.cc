// Joins the scores to the search, cuts the audio into utterances, and makes each one's result.

#include "speech/recognizer.h"

#include <algorithm>

#include "matrix/error.h"
#include "speech/decode/score-stream.h"
#include "speech/decode/speaker-model.h"
#include "speech/model/parts.h"
#include "speech/search/rescorer.h"
#include "speech/search/timed-words.h"

namespace nnetkit {

std::string Sentence::Text() const {
  std::string text;
  for (const Word &word : words) text.append(text.empty() ? "" : " ").append(word.text);
  return text;
}

class Recognizer::State {
 public:
  State(const SpeechModel &model, float sample_rate)
      : model_(model),
        acoustics_(model.Parts().acoustics),
        language_(model.Parts().language),
        sample_rate_(sample_rate),
        scores_(std::make_unique<ScoreStream>(acoustics_, sample_rate)) {}

  void SetGrammar(const Grammar *grammar) {
    if (grammar != nullptr && &grammar->model_.Parts() != &model_.Parts())
      Fail("the grammar is of another model");
    if (search_) first_frame_ += search_->NumFrames();
    search_.reset();
    phrase_search_.reset();
    grammar_ = grammar == nullptr ? std::nullopt : std::optional(*grammar);
  }

  std::vector<Recognition> Accept(ConstVectorView samples, bool last) {
    constexpr size_t kSlice = 1 << 18;  // Bounds the copies that are made of a long piece.
    const auto bad = std::ranges::find_if(samples, [](float x) { return !std::isfinite(x); });
    if (bad != samples.end()) Fail("sample {} is {}", bad - samples.begin(), *bad);
    std::vector<Recognition> results;
    try {
      do {
        const ConstVectorView slice = samples.first(std::min(kSlice, samples.size()));
        samples = samples.subspan(slice.size());
        num_samples_ += std::ssize(slice);
        if (speaker_model)
          recent_samples_.insert(recent_samples_.end(), slice.begin(), slice.end());
        scores_->Accept(slice, last && samples.empty(),
                        [&](ConstMatrixView scores, bool final_block) {
                          return SearchBlock(scores, final_block, results);
                        });
      } while (!samples.empty());
      if (!last) return results;
      results.push_back(EndUtterance());
    } catch (...) {
      // A stage may have stopped halfway through a block, so all of them begin again.
      num_samples_ += std::ssize(samples);
      search_.reset();
      phrase_search_.reset();
      RestartScores();
      throw;
    }
    RestartScores();
    return results;
  }

  Sentence Partial(bool timed) const {
    if (!search_ || phrase_search_) return {};
    if (timed) return SentenceOf(search_->GetLattice(false));
    Sentence sentence;
    for (const Event &event : search_->BestPath()) {
      if (event.word != 0) sentence.words.push_back({std::string(language_.Spelling(event.word))});
    }
    return sentence;
  }

  Recognition EndUtterance() {
    Recognition result = {.start = Seconds(0), .end = Seconds(search_ ? search_->NumFrames() : 0)};
    if (!search_) return result;
    const Lattice lattice = FinalLattice();
    const Sentence &best = static_cast<Sentence &>(result) = SentenceOf(lattice);
    if (phrase_search_) {
      KeepWholePhrases(result);
    } else if (num_alternatives > 0) {
      for (const Lattice &path : BestSentences(lattice, num_alternatives)) {
        result.alternatives.push_back(SentenceOf(path));
      }
    }
    if (num_alternatives > 0 && result.alternatives.empty()) result.alternatives = {best};
    if (speaker_model) DescribeSpeaker(lattice, result);
    first_frame_ += search_->NumFrames();
    search_->Restart();
    if (phrase_search_) phrase_search_->Restart();
    return result;
  }

 private:
  /// The time of one of the utterance's frames.
  double Seconds(int32 frame) const {
    return stream_start_ + static_cast<double>(first_frame_ + frame) * acoustics_.FrameSeconds();
  }

  void RestartScores() {
    scores_ = std::make_unique<ScoreStream>(acoustics_, sample_rate_);
    stream_start_ = static_cast<double>(num_samples_) / sample_rate_;
    first_frame_ = 0;
    waiting_scores_ = {};
  }

  /// A strict grammar is searched beside the model's own language model, which stands for all
  /// other speech.
  void StartSearch() {
    const bool strict = grammar_ && grammar_->strict_;
    const SearchGraph &graph = grammar_ && !strict ? *grammar_->graph_ : language_.Graph();
    loop_ = (!grammar_ || strict) && language_.Loop() ? &*language_.Loop() : nullptr;
    search_.emplace(graph, loop_ != nullptr ? loop_->ByColumn() : language_.AllTransitions(),
                    acoustics_.decoding.search);
    if (strict)
      phrase_search_.emplace(*grammar_->graph_, language_.AllTransitions(),
                             acoustics_.decoding.search);
  }

  /// Searches the frames that have waited, and the new ones but for those that the search must look
  /// ahead to. Returns their number.
  int32 Advance(ConstMatrixView new_scores, bool last) {
    const int32 waited = waiting_scores_.NumRows();
    Matrix scores(waited + new_scores.rows, acoustics_.network->OutputDim());
    if (waited > 0) CopyMatrix(waiting_scores_, scores.View().RowRange(0, waited));
    if (new_scores.rows > 0)
      CopyMatrix(new_scores, scores.View().RowRange(waited, new_scores.rows));
    const int32 count =
        std::max(scores.NumRows() - (last || loop_ == nullptr ? 0 : PhoneLoop::kFramesAhead), 0);
    if (loop_ != nullptr) {
      const PhoneLoop::Frames frames = loop_->LookAhead(scores, count);
      search_->Advance(frames.scores, frames.future_scores);
    } else {
      search_->Advance(scores);
    }
    if (phrase_search_) phrase_search_->Advance(scores.View().RowRange(0, count));
    waiting_scores_ = Matrix(scores.View().RowRange(count, scores.NumRows() - count));
    return count;
  }

  SpeechMarks SearchBlock(ConstMatrixView scores, bool audio_ends,
                          std::vector<Recognition> &results) {
    if (!search_) StartSearch();
    const int32 new_frames = Advance(scores, audio_ends);
    const int32 count = std::max(ScoreStream::kRevisedFrames, new_frames);
    SpeechMarks marks = MarkSpeech(*search_, acoustics_.phones, first_frame_, count);
    silent_frames_ = TrailingSilence(marks.speech, new_frames);
    marks.utterance_ended = !audio_ends && AtEndpoint();
    if (marks.utterance_ended) results.push_back(EndUtterance());
    return marks;
  }

  /// In frames. Where all the marks are silent, the silence began as it had a block earlier.
  int32 TrailingSilence(const std::vector<bool> &speech, int32 new_frames) const {
    const auto marked =
        static_cast<int32>(std::find(speech.rbegin(), speech.rend(), true) - speech.rbegin());
    if (marked < std::ssize(speech)) return marked;
    return std::clamp(silent_frames_ + new_frames, marked, search_->NumFrames());
  }

  bool AtEndpoint() const {
    constexpr double kRounding = 1e-4;
    const int32 frames = search_->NumFrames();
    const auto lasts = [&](int32 count, float seconds) {
      return count * acoustics_.FrameSeconds() + kRounding >= seconds;
    };
    return frames > 0 && std::ranges::any_of(endpoints.rules, [&](const EndpointRule &rule) {
             return (!rule.needs_speech || silent_frames_ < frames) &&
                    lasts(silent_frames_, rule.min_silence) && lasts(frames, rule.min_length) &&
                    search_->CostOfEnding() <= rule.max_cost;
           });
  }

  Lattice FinalLattice() const {
    const Lattice lattice = search_->GetLattice(true);
    const SearchLimits &limits = acoustics_.decoding.search;
    if (grammar_ || language_.NewModel() == nullptr)
      return WithoutRepeats(lattice, limits.lattice_beam);
    Rescorer rescorer(*language_.OldModel(), *language_.NewModel(), limits.graph_scale);
    return Rescore(lattice, rescorer, limits.lattice_beam);
  }

  Sentence SentenceOf(const Lattice &lattice) const {
    Sentence sentence = {.score = -lattice.cost};
    for (const TimedLabel &word : BestWords(lattice, acoustics_.phones)) {
      sentence.words.push_back({std::string(language_.Spelling(word.label)), Seconds(word.begin),
                                Seconds(word.end), word.confidence});
    }
    return sentence;
  }

  /// Puts the grammar's phrases in the place of the free speech in `result`, if they explain the
  /// audio as well; or else "[unk]".
  void KeepWholePhrases(Sentence &result) const {
    Sentence phrases;
    if (phrase_search_->CostOfEnding() != kInfiniteCost)
      phrases = SentenceOf(phrase_search_->GetLattice(true));
    if (!phrases.words.empty() &&
        phrases.score + acoustics_.loading.strict_margin >= result.score) {
      result = std::move(phrases);
    } else if (!result.words.empty()) {
      result.words = {{"[unk]", result.words.front().start, result.words.back().end}};
    }
  }

  void DescribeSpeaker(const Lattice &lattice, Recognition &result) {
    // A speaker model that was set during the utterance has missed its start.
    const int64 kept = num_samples_ - std::llround(result.start * sample_rate_);
    recent_samples_.insert(recent_samples_.begin(),
                           std::max<int64>(kept - std::ssize(recent_samples_), 0), 0);
    recent_samples_.erase(recent_samples_.begin(),
                          recent_samples_.end() - std::max<int64>(kept, 0));
    constexpr double kFrameReach = 0.1;
    const auto used = static_cast<size_t>((result.end - result.start + kFrameReach) * sample_rate_);
    speaker_model->GetParts().Describe(
        ConstVectorView(recent_samples_).first(std::min(used, recent_samples_.size())),
        sample_rate_, BestPhones(lattice), acoustics_.phones, acoustics_.FrameSeconds(), result);
  }

  SpeechModel model_;
  const Acoustics &acoustics_;
  const Language &language_;
  float sample_rate_;
  std::optional<Grammar> grammar_;
  std::unique_ptr<ScoreStream> scores_;
  std::optional<Search> search_;
  std::optional<Search> phrase_search_;
  const PhoneLoop *loop_ = nullptr;  ///< If `search_` looks ahead.
  Matrix waiting_scores_;

  int64 num_samples_ = 0;
  double stream_start_ = 0;  ///< The time at which `scores_` began.
  int64 first_frame_ = 0;    ///< The utterance's, among those of `scores_`.
  int32 silent_frames_ = 0;  ///< At the end of the best path.
  Vector recent_samples_;    ///< For the speaker model.

 public:
  EndpointRules endpoints = acoustics_.decoding.endpoints;
  int32 num_alternatives = 0;
  std::optional<SpeakerModel> speaker_model;
};

Recognizer::Recognizer(const SpeechModel &model, float sample_rate)
    : state_(Guarded([&] { return std::make_unique<State>(model, sample_rate); })) {}
Recognizer::Recognizer(Recognizer &&other) noexcept = default;
Recognizer &Recognizer::operator=(Recognizer &&other) noexcept = default;
Recognizer::~Recognizer() = default;

void Recognizer::SetGrammar(const Grammar *grammar) { state_->SetGrammar(grammar); }
void Recognizer::SetSpeakerModel(const SpeakerModel &model) { state_->speaker_model = model; }
EndpointRules &Recognizer::Endpoints() { return state_->endpoints; }

void Recognizer::SetAlternatives(int32 count) {
  constexpr int32 kMostAlternatives = 1000;
  if (count < 0 || count > kMostAlternatives) {
    Fail("the number of alternatives must be from 0 to {}, got {}", kMostAlternatives, count);
  }
  state_->num_alternatives = count;
}

std::vector<Recognition> Recognizer::Accept(ConstVectorView samples) {
  return Guarded([&] { return state_->Accept(samples, false); });
}

Sentence Recognizer::Partial(bool timed) const {
  return Guarded([&] { return state_->Partial(timed); });
}

Recognition Recognizer::EndUtterance() {
  return Guarded([&] { return state_->EndUtterance(); });
}

std::vector<Recognition> Recognizer::Finish() {
  return Guarded([&] { return state_->Accept({}, true); });
}

}  // namespace nnetkit
