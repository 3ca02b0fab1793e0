// Finds the runs of consecutive outputs that Winograd's filtering applies to.

#include "cudamatrix/cpu/winograd.h"

#include <algorithm>

namespace nnetkit::cpu {
namespace {

/// Winograd pays if it needs at most this share of the direct form's products.
constexpr double kLargestShare = 0.85;

bool ReadOneMatrix(std::span<const MappedRows> taps) {
  return std::all_of(taps.begin(), taps.end(), [&](const MappedRows &tap) {
    return tap.matrix.data == taps[0].matrix.data && tap.matrix.cols == taps[0].matrix.cols &&
           tap.matrix.stride == taps[0].matrix.stride;
  });
}

/// Fills in `groups`, which says how the taps make filters. False if the groups need more than
/// `largest_share` of the direct form's products.
bool FindGroups(std::span<const MappedRows> taps, int32 num_rows, double largest_share,
                RowGroups &groups) {
  const auto source = [&](int32 filter, int32 tap, int32 row) {
    const CuSpan<const int32> map =
        taps[tap * groups.tap_stride + filter * groups.filter_stride].rows;
    return row == kNoRow || map.Empty() ? row : map[row];
  };
  const int32 middle = groups.filters / 2;  // The likeliest to have no rows of zeros.
  int32 num_sources = 0;
  for (const MappedRows &tap : taps) num_sources = std::max(num_sources, tap.matrix.rows);
  std::vector<int32> starting_at(num_sources, kNoRow);
  for (int32 row = 0; row < num_rows; ++row) {
    if (source(middle, 0, row) != kNoRow) starting_at[source(middle, 0, row)] = row;
  }

  std::vector<bool> grouped(num_rows);
  // The output that reads what `row` reads, moved on by one tap.
  const auto successor = [&](int32 row) {
    const int32 second = source(middle, 1, row);
    const int32 next = second == kNoRow ? kNoRow : starting_at[second];
    if (next == kNoRow || grouped[next]) return kNoRow;
    for (int32 f = 0; f < groups.filters; ++f) {
      for (int32 tap = 1; tap < groups.taps; ++tap) {
        if (source(f, tap, row) != source(f, tap - 1, next)) return kNoRow;
      }
    }
    return next;
  };

  const double most_groups = largest_share * num_rows * groups.taps / groups.Points();
  for (int32 first = 0; first < num_rows; ++first) {
    if (grouped[first]) continue;
    if (++groups.size > most_groups) return false;
    std::array<int32, kLargeGroup> rows{};
    for (int32 k = 0; k < groups.outputs; ++k) {
      rows[k] = k == 0 ? first : rows[k - 1] == kNoRow ? kNoRow : successor(rows[k - 1]);
      if (rows[k] != kNoRow) grouped[rows[k]] = true;
      groups.targets.push_back(rows[k]);
    }
    for (int32 f = 0; f < groups.filters; ++f) {
      for (int32 tap = 0; tap + 1 < groups.taps; ++tap)
        groups.sources.push_back(source(f, tap, first));
      for (int32 k = 0; k < groups.outputs; ++k)
        groups.sources.push_back(source(f, groups.taps - 1, rows[k]));
    }
  }
  return true;
}

}  // namespace

std::optional<RowGroups> GroupRows(std::span<const MappedRows> taps, int32 num_rows) {
  const auto count = static_cast<int32>(taps.size());
  const int32 each = count % 3 == 0 ? 3 : 2;
  if (count % each != 0 || !ReadOneMatrix(taps)) return std::nullopt;
  const int32 filters = count / each;
  // Large groups must beat the best that small ones could do.
  const double share_of_small = (kSmallGroup + each - 1.0) / (kSmallGroup * each);
  for (const auto &[outputs, share] :
       {std::pair{kLargeGroup, share_of_small}, {kSmallGroup, kLargestShare}}) {
    RowGroups along_time = {each, filters, filters, 1, outputs};
    if (FindGroups(taps, num_rows, share, along_time)) return along_time;
    RowGroups along_height = {each, filters, 1, each, outputs};
    if (filters > 1 && FindGroups(taps, num_rows, share, along_height)) return along_height;
  }
  return std::nullopt;
}

}  // namespace nnetkit::cpu
