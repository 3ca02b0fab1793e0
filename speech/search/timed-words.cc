// Finds the frames of each word label in a lattice, and sums the labels' posteriors.

#include "speech/search/timed-words.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace nnetkit {
namespace {

/// Times each label by the best path that passes it.
class WordTimer {
 public:
  WordTimer(const Lattice &lattice, const Phones &phones)
      : events_(lattice.events),
        phones_(phones),
        num_frames_(lattice.num_frames),
        has_positions_(std::ranges::any_of(phones, &PhoneInfo::BeginsWord)),
        next_(events_.size(), kNoEvent),
        labels_ahead_(events_.size()) {
    for (size_t e = 1; e < events_.size(); ++e) {
      labels_ahead_[e] =
          labels_ahead_[events_[e].previous] + (events_[e].word != 0) - BeginsWord(events_[e]);
    }
    std::vector<float> slack(events_.size(), INFINITY);
    slack.back() = 0;
    for (auto e = static_cast<int32>(events_.size()) - 1; e > 0; --e) {
      const auto reach = [&](int32 earlier, float cost) {
        if (earlier == kNoEvent || cost >= slack[earlier]) return;
        slack[earlier] = cost;
        next_[earlier] = e;
      };
      reach(events_[e].previous, slack[e]);
      reach(events_[e].alternative, slack[e] + events_[e].extra_cost);
    }
  }

  TimedLabel Time(int32 label_event) const {
    // No graph moves a label further than this; a damaged one must not cost a walk for each label.
    constexpr int32 kFarthest = 8;
    const int32 ahead = std::clamp(labels_ahead_[label_event], -kFarthest, kFarthest);
    TimedLabel word = {events_[label_event].word, num_frames_, num_frames_};
    int32 e = label_event;
    if (ahead > 0) {
      for (int32 left = ahead; left > 0; left -= BeginsWord(events_[e])) {
        if ((e = next_[e]) == kNoEvent) return word;
      }
    } else {
      bool ended = false;
      for (int32 left = 1 - ahead; e > 0; e = events_[e].previous) {
        if (BeginsWord(events_[e]) && --left == 0) break;
        if (!EndsEarlierWord(events_[e])) continue;
        word.end = events_[e].frame;
        ended = true;
      }
      word.begin = events_[e].frame;
      if (ended) return word;
    }
    word.begin = events_[e].frame;
    for (e = next_[ahead > 0 ? e : label_event]; e != kNoEvent; e = next_[e]) {
      if (!EndsEarlierWord(events_[e])) continue;
      word.end = events_[e].frame;
      break;
    }
    return word;
  }

 private:
  bool BeginsWord(const Event &event) const {
    return has_positions_ ? phones_[event.phone].BeginsWord() : event.word != 0;
  }
  bool EndsEarlierWord(const Event &event) const {
    const PhoneInfo &phone = phones_[event.phone];
    return BeginsWord(event) ||
           (has_positions_ ? phone.position == PhonePosition::kNonword : phone.silence);
  }

  const std::vector<Event> &events_;
  const Phones &phones_;
  int32 num_frames_;
  bool has_positions_;
  std::vector<int32> next_;          ///< On the best path from each event.
  std::vector<int32> labels_ahead_;  ///< Labels passed, less words begun.
};

}  // namespace

std::vector<TimedLabel> BestWords(const Lattice &lattice, const Phones &phones) {
  const WordTimer timer(lattice, phones);
  const std::vector<Event> &events = lattice.events;
  std::vector<TimedLabel> words;
  for (auto e = static_cast<int32>(events.size()) - 1; e > 0; e = events[e].previous) {
    if (events[e].word != 0) words.push_back(timer.Time(e));
  }
  std::ranges::reverse(words);

  std::unordered_map<int32, std::vector<TimedLabel *>> uses;
  for (TimedLabel &word : words) {
    word.confidence = 0;
    uses[word.label].push_back(&word);
  }
  const std::vector<float> posteriors = EventPosteriors(lattice, 1);
  for (int32 e = 1; e < std::ssize(events); ++e) {
    const auto found = uses.find(events[e].word);
    if (found == uses.end()) continue;
    // A word that is said twice in a row gets only the labels that overlap it most.
    const TimedLabel other = timer.Time(e);
    TimedLabel *nearest = nullptr;
    int32 most = -1;
    auto use = std::ranges::lower_bound(found->second, other.begin, {}, &TimedLabel::end);
    for (; use != found->second.end() && (*use)->begin <= other.end; ++use) {
      const int32 overlap = std::min((*use)->end, other.end) - std::max((*use)->begin, other.begin);
      if (overlap > most) nearest = *use, most = overlap;
    }
    if (nearest != nullptr)
      nearest->confidence = std::min(nearest->confidence + posteriors[e], 1.f);
  }
  return words;
}

std::vector<TimedLabel> BestPhones(const Lattice &lattice) {
  const std::vector<Event> &events = lattice.events;
  std::vector<TimedLabel> phones;
  int32 end = lattice.num_frames;
  for (auto e = static_cast<int32>(events.size()) - 1; e > 0; e = events[e].previous) {
    if (events[e].phone == 0) continue;
    phones.push_back({events[e].phone, events[e].frame, end});
    end = events[e].frame;
  }
  std::ranges::reverse(phones);
  return phones;
}

}  // namespace nnetkit
