// Searches a transcript's graph, and scores its phones by the network's belief in their sounds.

#include "speech/aligner.h"

#include <algorithm>
#include <set>

#include "matrix/error.h"
#include "speech/decode/score-stream.h"
#include "speech/lexicon/lexicon-files.h"
#include "speech/model/parts.h"
#include "speech/search/timed-words.h"
#include "speech/text/transcript.h"

namespace nnetkit {
namespace {

/// For each frame, the posteriors of its likeliest sounds: a softmax over each sound's best pdf. A
/// sound is a phone in any place of a word, and is known by the number of its first form.
class SoundBeliefs {
 public:
  explicit SoundBeliefs(const Acoustics &acoustics) : acoustics_(acoustics) {
    std::set<std::pair<int32, int32>> pairs;
    for (const Transition &transition : std::span(acoustics.transitions).subspan(1)) {
      pairs.emplace(SoundOf(transition.phone), transition.pdf);
    }
    sound_pdfs_.assign(pairs.begin(), pairs.end());
  }

  void Add(ConstMatrixView scores) {
    const float scale = acoustics_.decoding.search.acoustic_scale;
    std::vector<Belief> sounds;
    for (int32 r = 0; r < scores.rows; ++r) {
      sounds.clear();
      for (const auto &[sound, pdf] : sound_pdfs_) {
        if (sounds.empty() || sounds.back().sound != sound) sounds.push_back({sound, -INFINITY});
        sounds.back().value = std::max(sounds.back().value, scale * scores(r, pdf));
      }
      std::ranges::sort(sounds, std::greater(), &Belief::value);
      const float best = sounds[0].value;
      float total = 0;
      for (Belief &belief : sounds) total += belief.value = std::exp(belief.value - best);
      sounds.resize(kKeptSounds);
      for (const Belief &belief : sounds) beliefs_.push_back({belief.sound, belief.value / total});
    }
  }

  float Mean(const TimedLabel &phone) const {
    const int32 sound = SoundOf(phone.label);
    float sum = 0;
    for (size_t i = phone.begin * kKeptSounds; i < phone.end * kKeptSounds; ++i) {
      if (beliefs_[i].sound == sound) sum += beliefs_[i].value;
    }
    return sum / static_cast<float>(std::max(phone.end - phone.begin, 1));
  }

 private:
  static constexpr size_t kKeptSounds = 8;

  struct Belief {
    int32 sound = 0;
    float value = 0;
  };

  int32 SoundOf(int32 phone) const {
    return WithPosition(phone, PhonePosition::kBegin, acoustics_.phones);
  }

  const Acoustics &acoustics_;
  std::vector<std::pair<int32, int32>> sound_pdfs_;
  std::vector<Belief> beliefs_;
};

/// A transcript's graph is narrow, so a wide beam is cheap, and carries the search over words that
/// were mistyped or left out.
SearchLimits AlignmentLimits(const Acoustics &acoustics) {
  return {.beam = 1000,
          .max_active = 2000,
          .lattice_beam = 0,
          .acoustic_scale = acoustics.decoding.search.acoustic_scale};
}

}  // namespace

class Aligner::State {
 public:
  State(const SpeechModel &model, std::string_view text, float sample_rate)
      : model_(model),
        acoustics_(model.Parts().acoustics),
        language_(model.Parts().language),
        transcript_(language_, text),
        graph_(language_.GraphOf(transcript_.Acceptor())),
        scores_(acoustics_, sample_rate),
        search_(*graph_, language_.AllTransitions(), AlignmentLimits(acoustics_)),
        beliefs_(acoustics_) {}

  void Accept(ConstVectorView samples, bool last) {
    if (std::exchange(ended_, true)) Fail("the alignment has finished, or failed");
    scores_.Accept(samples, last, [&](ConstMatrixView scores, bool) {
      search_.Advance(scores);
      beliefs_.Add(scores);
      return MarkSpeech(search_, acoustics_.phones, 0,
                        std::max(ScoreStream::kRevisedFrames, scores.rows));
    });
    ended_ = last;
  }

  std::vector<AlignedWord> Finish() {
    Accept({}, true);
    if (transcript_.words.empty()) return {};
    if (search_.CostOfEnding() == kInfiniteCost) {
      Fail(
          "the transcript does not fit the audio, which ends after {:.2f} s with words left to say",
          Seconds(search_.NumFrames()));
    }
    const Lattice path = search_.GetLattice(true);
    const std::vector<TimedLabel> parts = BestWords(path, acoustics_.phones),
                                  phones = BestPhones(path);
    std::vector<AlignedWord> words;
    size_t part = 0;
    auto phone = phones.begin();
    for (const TranscriptWord &word : transcript_.words) {
      const int32 begin = parts.at(part).begin, end = parts.at((part += word.parts.size()) - 1).end;
      AlignedWord &aligned =
          words.emplace_back(Word{word.spelling, Seconds(begin), Seconds(end), 0}, word.typed);
      for (; phone != phones.end() && phone->begin < end; ++phone) {
        if (phone->begin < begin) continue;
        const float score = beliefs_.Mean(*phone);
        aligned.phones.push_back(
            {PhoneName(phone->label), Seconds(phone->begin), Seconds(phone->end), score});
        aligned.confidence +=
            score * static_cast<float>(phone->end - phone->begin) / static_cast<float>(end - begin);
      }
    }
    return words;
  }

 private:
  double Seconds(int32 frame) const { return frame * acoustics_.FrameSeconds(); }

  std::string PhoneName(int32 phone) const {
    const std::vector<std::string> &names = language_.PhoneNames();
    return names.empty() ? std::to_string(phone) : std::string(SoundName(names[phone]));
  }

  SpeechModel model_;
  const Acoustics &acoustics_;
  const Language &language_;
  Transcript transcript_;
  std::shared_ptr<const SearchGraph> graph_;
  ScoreStream scores_;
  Search search_;
  SoundBeliefs beliefs_;
  bool ended_ = false;
};

Aligner::Aligner(const SpeechModel &model, std::string_view transcript, float sample_rate)
    : state_(Guarded([&] { return std::make_unique<State>(model, transcript, sample_rate); })) {}
Aligner::Aligner(Aligner &&other) noexcept = default;
Aligner::~Aligner() = default;

void Aligner::Accept(ConstVectorView samples) {
  Guarded([&] { state_->Accept(samples, false); });
}

std::vector<AlignedWord> Aligner::Finish() {
  return Guarded([&] { return state_->Finish(); });
}

}  // namespace nnetkit
