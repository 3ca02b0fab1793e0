// Sorts a sparse matrix's entries into lines.

#include "cudamatrix/sparse.h"

#include <algorithm>

namespace nnetkit {

SparseMap::SparseMap(std::vector<Entry> entries, std::optional<int32> num_lines) {
  const auto by_line = [](const Entry &a, const Entry &b) { return a.line < b.line; };
  if (!std::is_sorted(entries.begin(), entries.end(), by_line)) {
    std::stable_sort(entries.begin(), entries.end(), by_line);
  }
  const bool weighted = std::ranges::any_of(entries, [](const Entry &e) { return e.weight != 1; });
  sources.reserve(entries.size());
  for (const auto &[line, source, weight] : entries) {
    if (!num_lines && (lines.empty() || lines.back() != line)) lines.push_back(line);
    starts.resize(num_lines ? line + 1 : lines.size(), static_cast<int32>(sources.size()));
    sources.push_back(source);
    if (weighted) weights.push_back(weight);
  }
  starts.resize(num_lines.value_or(lines.size()) + 1, static_cast<int32>(sources.size()));
}

CuSparse CuSparse::Transposed(int32 num_sources, std::span<const Entry> entries) {
  std::vector<Entry> exchanged(entries.begin(), entries.end());
  for (Entry &entry : exchanged) std::swap(entry.line, entry.source);
  return CuSparse(SparseMap(std::move(exchanged), num_sources));
}

}  // namespace nnetkit
