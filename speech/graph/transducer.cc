// Parses OpenFst's header and the layouts of its plain transducers.

#include "speech/graph/transducer.h"

#include <algorithm>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

constexpr int32 kFstMagic = 2125659606;
constexpr int32 kSymbolsMagic = 2125658996;
constexpr int64 kConstAlignment = 16;

/// A symbol table has a magic number, a name, the next free id, a count, and (word, id) pairs.
std::string_view SkipSymbols(ByteReader &reader) {
  const int64 start = reader.Position();
  if (reader.Read<int32>() != kSymbolsMagic) Fail("its symbol table is damaged");
  reader.ReadString();
  reader.Read<int64>();
  for (auto left = reader.Read<int64>(); left > 0; --left) {
    reader.ReadString();
    reader.Read<int64>();
  }
  return reader.Since(start);
}

/// The states in the layout of a "vector" file.
std::string SerializeStates(std::vector<Transducer::NewState> &states) {
  std::string bytes;
  const auto append = [&](const auto &value) {
    bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
  };
  for (auto &[final_cost, arcs] : states) {
    std::ranges::stable_sort(arcs, {}, &FstArc::input);
    append(final_cost);
    append(int64{std::ssize(arcs)});
    std::ranges::for_each(arcs, append);
  }
  return bytes;
}

}  // namespace

FstHeader::FstHeader(ByteReader &reader) {
  enum Flags { kInputSymbols = 1, kOutputSymbols = 2, kAligned = 4 };
  constexpr uint64 kNotInputSorted = uint64{1} << 29;
  if (reader.Read<int32>() != kFstMagic) Fail("this is not one of OpenFst's binary files");
  type = reader.ReadString();
  if (const std::string_view arc_type = reader.ReadString(); arc_type != "standard") {
    Fail("its arcs are of type {}, not \"standard\"", Quoted(arc_type));
  }
  const auto version = reader.Read<int32>(), flags = reader.Read<int32>();
  aligned = type == "const" && (version == 1 || (flags & kAligned) != 0);
  known_unsorted = (reader.Read<uint64>() & kNotInputSorted) != 0;
  start = reader.Read<int64>();
  num_states = reader.Read<int64>();
  num_arcs = reader.Read<int64>();
  if ((flags & kInputSymbols) != 0) SkipSymbols(reader);
  if ((flags & kOutputSymbols) != 0) output_symbols = SkipSymbols(reader);
}

Transducer::Transducer(MappedFile file, const FstHeader &header, ByteReader &reader)
    : file_(std::move(file)) {
  if (header.type == "const") {
    if (header.aligned) reader.Align(kConstAlignment);
    states_ = reader.ReadArray<ConstState>(header.num_states);
    if (header.aligned) reader.Align(kConstAlignment);
    arcs_ = reader.ReadArray<FstArc>(header.num_arcs);
  } else if (header.type == "vector") {
    IndexVectorStates(reader, header.num_states);
  } else {
    Fail("its type is {}, where \"const\" or \"vector\" is wanted", Quoted(header.type));
  }
  const int64 count = std::max(states_.size, std::ssize(offsets_));
  constexpr int64 kMostStates = int64{1} << 30;
  if (count > kMostStates) Fail("it has {} states, and the limit is {}", count, kMostStates);
  if (header.start < 0 || header.start >= count) Fail("it is empty: it has no start state");
  num_states_ = static_cast<int32>(count);
  start_ = static_cast<int32>(header.start);
}

Transducer::Transducer(std::string name, std::vector<NewState> states)
    : file_(std::move(name), SerializeStates(states)),
      num_states_(static_cast<int32>(states.size())) {
  ByteReader reader(file_);
  IndexVectorStates(reader, num_states_);
}

/// A file that was written to a pipe has a count of -1.
void Transducer::IndexVectorStates(ByteReader &reader, int64 count) {
  const int64 start = reader.Position();
  while (count == -1 ? !reader.Rest().empty() : std::ssize(offsets_) < count) {
    offsets_.push_back(reader.Position());
    reader.Read<float>();
    reader.ReadArray<FstArc>(reader.Read<int64>());
  }
  file_.Release(reader.Since(start));
}

Transducer::State Transducer::VectorState(int32 state) const {
  const char *record = file_.Bytes().data() + offsets_[state];
  const char *count = record + sizeof(float);
  return {MappedArray<float>{record}[0], {count + sizeof(int64), MappedArray<int64>{count}[0]}};
}

void Transducer::FailState(int32 state) const {
  Fail("{} is damaged: the state {} or its arcs are out of range", Name(), state);
}

}  // namespace nnetkit
