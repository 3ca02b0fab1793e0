#include "matrix/features/utterances.h"

#include <cmath>

#include "matrix/features/wave.h"
#include "matrix/io/table-readers.h"
#include "matrix/log.h"

namespace nnetkit {

extern template class RandomAccessReader<Wave>;

namespace {

constexpr double kToTheEnd = -1;
constexpr int64 kMostKeptSamples = int64{1} << 28;  // 1 GiB

struct Segment {
  std::string key;
  std::string recording;
  double start;
  double end;
  int32 channel;
};

Segment ParseSegment(std::string_view line, int32 channel) {
  const std::vector<std::string_view> words = Words(line);
  if (words.size() != 4 && words.size() != 5) {
    Fail("expected UTTERANCE RECORDING START END [CHANNEL], got {}", Quoted(line));
  }
  CheckWord(words[0], "key");
  const auto start = Parse<double>(words[2]), end = Parse<double>(words[3]);
  if (!(start >= 0) || !(end >= start || end == kToTheEnd)) {
    Fail("the segment {} runs from {} to {} s", words[0], start, end);
  }
  if (words.size() == 5) channel = Parse<int32>(words[4]);
  return {std::string(words[0]), std::string(words[1]), start, end, channel};
}

}  // namespace

struct UtteranceReader::State {
  void ReadSegments() {
    std::unordered_map<std::string, int64> numbers;
    ClaimInput(claim, options.segments);
    ForEachLine(Input(options.segments), [&](std::string_view line) {
      Segment segment = ParseSegment(line, options.channel);
      const int64 number = numbers.emplace(segment.recording, numbers.size()).first->second;
      if (!wanted(segment.key, number)) return;
      ++uses_left[segment.recording];
      segments.push_back(std::move(segment));
    });
  }

  Utterance Extract(const std::string &key, int32 sample_rate, ConstMatrixView samples,
                    int32 channel) {
    if (channel >= samples.cols || channel < -1) {
      return {.key = key,
              .fault = fmt::format("it has no channel {}, only {}", channel, samples.cols)};
    }
    if (channel < 0 && samples.cols > 1 && !std::exchange(warned_of_channels, true)) {
      Warn("{} has {} channels; without --channel, the first of each file is used", key,
           samples.cols);
    }
    Utterance utterance{key, sample_rate, Vector(samples.rows)};
    for (int32 i = 0; i < samples.rows; ++i)
      utterance.samples[i] = samples(i, std::max(channel, 0));
    return utterance;
  }

  Utterance Cut(const Segment &segment, const Wave *wave) {
    const auto fault = [&](std::string cause) {
      return Utterance{.key = segment.key, .fault = std::move(cause)};
    };
    if (wave == nullptr) return fault("there is no recording " + segment.recording);
    const double duration = static_cast<double>(wave->samples.NumRows()) / wave->sample_rate;
    if (segment.start > duration || segment.end > duration + options.max_overshoot) {
      return fault(fmt::format("it lies beyond the {} s of {}", duration, segment.recording));
    }
    const double end = segment.end == kToTheEnd ? duration : std::min(segment.end, duration);
    if (end - segment.start < options.min_segment_length) {
      return fault("it is shorter than --min-segment-length");
    }
    const auto sample = [&](double time) {
      return static_cast<int32>(std::lround(time * wave->sample_rate));
    };
    const int32 first = sample(segment.start);
    return Extract(segment.key, wave->sample_rate,
                   wave->samples.View().RowRange(first, sample(end) - first), segment.channel);
  }

  /// A recording whose segments are not together is kept for the later ones, while there is room.
  Utterance NextSegment(RandomAccessReader<Wave> &table) {
    const Segment &segment = segments[next++];
    const std::string &name = segment.recording;
    const auto known = kept.find(name);
    const Wave *wave = known != kept.end() ? &known->second : table.Find(name);
    Utterance utterance = Cut(segment, wave);
    const int64 size = wave == nullptr ? 0 : wave->samples.View().Size();
    const bool wanted_again = --uses_left[name] > 0;
    if (known != kept.end() && !wanted_again) {
      kept.erase(known);
      kept_samples -= size;
    } else if (known == kept.end() && wave != nullptr && wanted_again &&
               segments[next].recording != name && kept_samples + size <= kMostKeptSamples) {
      kept.emplace(name, *wave);
      kept_samples += size;
    }
    return utterance;
  }

  std::optional<Utterance> NextWhole(TypedSource<Wave> &source) {
    Wave wave;
    std::string key;
    bool found = false;
    while (!found && !source.IsScript() && source.ReadNext(key, ReadInto(wave))) {
      found = wanted(key, next++);
    }
    while (!found && next < std::ssize(lines)) {
      const ScriptLine &line = *lines[next++];
      key = line.key;
      found = source.TryValue(line, wave);
    }
    if (!found) return std::nullopt;
    return Extract(key, wave.sample_rate, wave.samples, options.channel);
  }

  UtteranceOptions options;
  Filter wanted;
  int64 next = 0;
  bool warned_of_channels = false;

  // Without segments.
  std::optional<TypedSource<Wave>> whole;
  std::vector<const ScriptLine *> lines;

  // With segments.
  std::optional<RandomAccessReader<Wave>> recordings;
  std::vector<Segment> segments;
  std::unordered_map<std::string, int64> uses_left;
  std::unordered_map<std::string, Wave> kept;
  int64 kept_samples = 0;
  FileClaim claim;
};

UtteranceReader::UtteranceReader(const std::string &rspecifier, UtteranceOptions options,
                                 Filter wanted)
    : state_(std::make_unique<State>()) {
  state_->options = std::move(options);
  state_->wanted = std::move(wanted);
  if (!state_->options.segments.empty()) {
    state_->recordings.emplace(rspecifier);
    state_->ReadSegments();
    return;
  }
  int64 number = 0;
  for (const ScriptLine &line : state_->whole.emplace(rspecifier).Lines()) {
    if (state_->wanted(line.key, number++)) state_->lines.push_back(&line);
  }
}

UtteranceReader::~UtteranceReader() = default;

std::optional<Utterance> UtteranceReader::Next() {
  State &state = *state_;
  if (state.whole) return state.NextWhole(*state.whole);
  if (!state.recordings || state.next == std::ssize(state.segments)) return std::nullopt;
  return state.NextSegment(*state.recordings);
}

std::optional<int64> UtteranceReader::Size() const {
  const std::optional<TypedSource<Wave>> &whole = state_->whole;
  if (whole && !whole->IsScript()) return std::nullopt;
  return state_->lines.size() + state_->segments.size();
}

}  // namespace nnetkit
