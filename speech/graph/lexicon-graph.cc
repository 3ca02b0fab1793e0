// Parses an "olabel_lookahead" file: a header, a "const" transducer, and each state's label ranges.

#include "speech/graph/lexicon-graph.h"

#include <algorithm>
#include <unordered_map>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {

LexiconGraph::LexiconGraph(const MappedFile &file) {
  InContext(file.Name(), [&] {
    constexpr int32 kAddOnMagic = 446681434;
    ByteReader reader(file);
    if (const FstHeader outer(reader); outer.type != "olabel_lookahead") {
      Fail("its type is {}, where \"olabel_lookahead\" is wanted", Quoted(outer.type));
    }
    if (reader.Read<int32>() != kAddOnMagic)
      Fail("it is damaged: no transducer follows the header");
    const FstHeader inner(reader);
    fst_.emplace(file, inner, reader);
    // Five flags: there is an add-on; not for inputs; for outputs; it reaches outputs; it has a
    // map.
    if (reader.ReadBytes(4) != std::string_view("\1\0\1\0", 4)) Fail("it has no lookahead data");
    if (reader.Read<uint8>() != 0) reader.ReadArray<LabelRange>(reader.Read<int64>());
    final_label_ = reader.Read<int32>();
    const int64 start = reader.Position();
    ReadLabelSets(reader);
    file.Release(reader.Since(start));
    TabulateLargestSets();
    FindOpenStates();
  });
}

/// Each state has an int64 count, that many ranges, and an int32 count of its labels.
void LexiconGraph::ReadLabelSets(ByteReader &reader) {
  constexpr int64 kManyRanges = 8;
  constexpr size_t kMostRanges = INT32_MAX / 2;
  // Labels are numbered without gaps, and each has an arc.
  const int64 highest_label = std::min<int64>(fst_->ArcNumberLimit(), INT32_MAX / 2);
  if (reader.Read<int64>() != fst_->NumStates()) Fail("its lookahead data is for another graph");
  std::unordered_map<std::string_view, int32> set_numbers;
  std::vector<LabelRange> large_places;  // In `ranges_`.
  entries_.reserve(fst_->NumStates());
  for (int32 state = 0; state < fst_->NumStates(); ++state) {
    const auto ranges = reader.ReadArray<LabelRange>(reader.Read<int64>());
    reader.Read<int32>();
    int32 limit = 0;
    for (int64 i = 0; i < ranges.size; limit = ranges[i++].end) {
      if (ranges[i].begin < limit || ranges[i].end <= ranges[i].begin ||
          ranges[i].end > highest_label || ranges_.size() > kMostRanges) {
        Fail("it is damaged: the lookahead labels of the state {} are out of order", state);
      }
    }
    label_limit_ = std::max(label_limit_, limit);
    if (ranges.size <= 1) {
      entries_.push_back(ranges.size == 0 ? LabelRange() : ranges[0]);
      continue;
    }
    const auto first = static_cast<int32>(ranges_.size()), count = static_cast<int32>(ranges.size);
    if (count < kManyRanges) {
      entries_.push_back({~first, count});
    } else {
      const std::string_view bytes(ranges.data, count * sizeof(LabelRange));
      const auto [number, is_new] = set_numbers.try_emplace(bytes, large_places.size());
      entries_.push_back({~number->second, 0});
      if (!is_new) continue;
      large_places.push_back({first, first + count});
    }
    for (int32 i = 0; i < count; ++i) ranges_.push_back(ranges[i]);
  }
  for (const auto [first, end] : large_places) {
    large_sets_.push_back({{ranges_.data() + first, ranges_.data() + end}});
  }
}

void LexiconGraph::TabulateLargestSets() {
  std::vector<LabelSet *> sets;
  for (LabelSet &set : large_sets_) sets.push_back(&set);
  std::ranges::stable_sort(sets, std::greater(), [](const LabelSet *set) { return set->size(); });
  if (!sets.empty()) memberships_.resize(label_limit_ + 1);
  for (size_t i = 0; i < std::min<size_t>(sets.size(), 64); ++i) {
    LabelSet &set = *sets[i];
    set.memberships = memberships_.data();
    set.bit = uint64{1} << i;
    for (const auto [begin, end] : set) {
      for (int32 label = begin; label < end; ++label) memberships_[label] |= set.bit;
    }
  }
}

void LexiconGraph::FindOpenStates() {
  const auto num_labels = [&](int32 state) {
    int32 count = 0;
    for (const LabelRange range : NextLabels(state)) count += range.end - range.begin;
    return count;
  };
  const int32 all_labels = num_labels(fst_->Start());
  open_.resize(entries_.size());
  for (int32 state = 0; state < fst_->NumStates(); ++state) {
    if (num_labels(state) >= all_labels) open_[state] = true;
  }
}

}  // namespace nnetkit
