#include "nnet/fst/fst.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "matrix/io/raw-bytes.h"
#include "matrix/io/table-readers.h"

namespace nnetkit {
namespace {

constexpr uint32 kMagicNumber = 0x7eb2fdd6;
constexpr int64 kMaxFstSize = 1 << 28;  ///< States, or arcs.

int64 CheckedCount(int64 count, std::string_view what) {
  if (count < 0 || count > kMaxFstSize) {
    Fail("the FST has {} {}; the limit is {}", count, what, kMaxFstSize);
  }
  return count;
}

std::string ReadTypeName(Input &input) {
  constexpr uint32 kLongest = 64;
  const auto size = ReadRaw<uint32>(input);
  if (size > kLongest) Fail("the FST's header is damaged");
  const std::vector<char> name = ReadRawArray<char>(input, size);
  return {name.begin(), name.end()};
}

/// Each state is its final cost, its number of arcs, and the arcs.
Fst ReadVectorBody(Input &input, int32 start, int32 num_states) {
  struct StoredArc {
    int32 label;
    int32 output_label;
    BaseFloat cost;
    int32 to;
  };
  std::vector<BaseFloat> final_costs;
  std::vector<Fst::Arc> arcs;
  for (int32 state = 0; state < num_states; ++state) {
    final_costs.push_back(ReadRaw<BaseFloat>(input));
    for (int64 left = CheckedCount(ReadRaw<int64>(input), "arcs"); left > 0; --left) {
      const auto arc = ReadRaw<StoredArc>(input);
      arcs.push_back({state, arc.to, arc.label, arc.cost});
    }
  }
  return {start, std::move(final_costs), std::move(arcs)};
}

/// Where each state's elements begin, and then the elements: arcs, and final costs.
Fst ReadCompactBody(Input &input, int32 start, int32 num_states) {
  constexpr int32 kFinalLabel = -1;
  struct Element {
    int32 label;
    BaseFloat cost;
    int32 to;
  };
  const auto firsts = ReadRawArray<uint32>(input, num_states + 1);
  if (!std::is_sorted(firsts.begin(), firsts.end())) Fail("the FST's index of states is damaged");
  const auto elements = ReadRawArray<Element>(input, CheckedCount(firsts.back(), "arcs"));
  std::vector<BaseFloat> final_costs(num_states, Fst::kNotFinal);
  std::vector<Fst::Arc> arcs;
  arcs.reserve(elements.size());
  for (int32 state = 0; state < num_states; ++state) {
    for (uint32 i = firsts[state]; i < firsts[state + 1]; ++i) {
      if (const Element &element = elements[i]; element.label == kFinalLabel) {
        final_costs[state] = element.cost;
      } else {
        arcs.push_back({state, element.to, element.label, element.cost});
      }
    }
  }
  return {start, std::move(final_costs), std::move(arcs)};
}

Fst ReadBinary(Input &input) {
  if (ReadRaw<uint32>(input) != kMagicNumber) Fail("this is not an FST");
  const std::string type = ReadTypeName(input);
  const std::string arc_type = ReadTypeName(input);
  struct Header {
    int32 version;
    int32 flags;  ///< For symbol tables and aligned data.
    uint64 properties;
    int64 start;
    int64 num_states;
    int64 num_arcs;
  };
  const auto header = ReadRaw<Header>(input);
  if (arc_type != "standard") Fail("the FST has arcs of type {}, not standard", Quoted(arc_type));
  if (type != "vector" && type != "compact_acceptor") {
    Fail("the FST has the type {}; fstconvert --fst_type=vector changes that", Quoted(type));
  }
  if (header.flags != 0 || header.version != 2) {
    Fail("the FST has symbol tables or an unknown layout; fstprint --numeric gives usable text");
  }
  const auto num_states = static_cast<int32>(CheckedCount(header.num_states, "states"));
  const auto start = static_cast<int32>(std::clamp<int64>(header.start, -1, num_states));
  return (type == "vector" ? ReadVectorBody : ReadCompactBody)(input, start, num_states);
}

/// Whether the arcs are written as by fstprint --acceptor, with one label. Only a line of four
/// fields can be of either form.
bool HasOneLabel(const std::vector<std::string> &lines, bool is_acceptor) {
  bool one_label = false;
  for (const std::string &line : lines) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() == 5) return false;
    one_label = one_label || words.size() == 3;
    if (words.size() != 4) continue;
    const bool is_label = words[3].find_first_not_of("0123456789") == std::string_view::npos;
    one_label = one_label || !is_label || (is_acceptor && words[3] != words[2]);
  }
  return one_label;
}

/// A line is "from to label [output-label] [cost]", or "state [final-cost]". The first line names
/// the start.
Fst ParseText(const std::vector<std::string> &lines, bool is_acceptor) {
  std::vector<Fst::Arc> arcs;
  std::vector<std::pair<int32, BaseFloat>> finals;
  int32 start = -1;
  int32 last_state = -1;
  const size_t arc_fields = HasOneLabel(lines, is_acceptor) ? 3 : 4;
  for (const std::string &line : lines) {
    const std::vector<std::string_view> words = Words(line);
    InContext("the FST's line " + Quoted(line), [&] {
      const bool is_arc = words.size() > 2;
      const size_t fields = is_arc ? arc_fields : 1;
      if (words.size() != fields && words.size() != fields + 1)
        Fail("it is neither an arc nor a final state");
      const BaseFloat cost = words.size() > fields ? Parse<BaseFloat>(words.back()) : 0;
      const auto from = Parse<int32>(words[0]);
      const int32 to = is_arc ? Parse<int32>(words[1]) : from;
      if (std::min(from, to) < 0) Fail("a state is negative");
      if (start < 0) start = from;
      last_state = std::max({last_state, from, to});
      if (is_arc) arcs.push_back({from, to, Parse<int32>(words[2]), cost});
      if (!is_arc) finals.emplace_back(from, cost);
    });
  }
  if (last_state > 2 * std::ssize(arcs) + std::ssize(finals)) {
    Fail("the FST names the state {}, but has too few lines for so many", last_state);
  }
  std::vector<BaseFloat> final_costs(last_state + 1, Fst::kNotFinal);
  for (const auto &[state, cost] : finals) final_costs[state] = cost;
  return {start, std::move(final_costs), std::move(arcs)};
}

bool IsText(Input &input) {
  const int first = input.Peek();
  if (first < 0) Fail("there is no FST: the file ends");
  return IsSpace(first) || (first >= '0' && first <= '9');
}

}  // namespace

Fst::Fst(int32 start, std::vector<BaseFloat> final_costs, std::vector<Arc> arcs)
    : start_(start), final_costs_(std::move(final_costs)), arcs_(std::move(arcs)) {
  const auto check_state = [&](int32 state) {
    if (state < 0 || state >= NumStates()) Fail("the FST has no state {}", state);
  };
  const auto check_cost = [](BaseFloat cost) {
    if (!(cost > -INFINITY)) Fail("the FST has the weight {}", cost);
  };
  if (NumStates() > 0) check_state(start);
  std::for_each(final_costs_.begin(), final_costs_.end(), check_cost);
  CheckedCount(std::ssize(arcs_), "arcs");
  std::erase_if(arcs_, [](const Arc &arc) { return arc.cost == INFINITY; });
  first_arcs_.resize(NumStates() + 1);
  for (const Arc &arc : arcs_) {
    check_state(arc.from);
    check_state(arc.to);
    check_cost(arc.cost);
    if (arc.label < 0) Fail("the FST has the label {}", arc.label);
    ++first_arcs_[arc.from + 1];
  }
  std::partial_sum(first_arcs_.begin(), first_arcs_.end(), first_arcs_.begin());
  const auto by_source = [](const Arc &a, const Arc &b) { return a.from < b.from; };
  if (!std::is_sorted(arcs_.begin(), arcs_.end(), by_source)) {
    std::sort(arcs_.begin(), arcs_.end(), by_source);
  }
  for (int32 state = 0; state < NumStates(); ++state) {
    std::sort(arcs_.begin() + first_arcs_[state], arcs_.begin() + first_arcs_[state + 1],
              [](const Arc &a, const Arc &b) {
                return std::tie(a.label, a.to, a.cost) < std::tie(b.label, b.to, b.cost);
              });
  }
}

void CheckPdfLabels(const Fst &fst, int32 num_pdfs) {
  for (const Fst::Arc &arc : fst.Arcs()) {
    if (arc.label == Fst::kEpsilon || arc.label > num_pdfs) {
      Fail("the FST has the label {}, but {} pdfs have the labels 1 to {}", arc.label, num_pdfs,
           num_pdfs);
    }
  }
}

void ReadValue(Input &input, Fst &fst) {
  if (!IsText(input)) {
    fst = ReadBinary(input);
    return;
  }
  // Within an archive, the FST starts on a new line, and ends at an empty one.
  std::vector<std::string> lines;
  std::string line;
  if (IsSpace(input.Peek()) && input.ReadLine(line) && !Trim(line).empty()) lines.push_back(line);
  while (input.ReadLine(line) && !Trim(line).empty()) lines.push_back(line);
  fst = ParseText(lines, false);
}

Fst ReadAcceptor(const std::string &rxfilename) {
  Input input(rxfilename);
  const std::string name = input.Name();
  if (InContext(name, [&] { return IsText(input); })) {
    std::vector<std::string> lines;
    ForEachLine(std::move(input), [&](std::string_view line) { lines.emplace_back(line); });
    return InContext(name, [&] { return ParseText(lines, true); });
  }
  Fst fst = InContext(name, [&] { return ReadBinary(input); });
  input.Close();
  return fst;
}

template class SequentialReader<Fst>;
template class IndexedTable<Fst>;

}  // namespace nnetkit
