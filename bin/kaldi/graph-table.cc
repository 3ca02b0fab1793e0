#include "bin/kaldi/graph-table.h"

#include "matrix/io/raw-bytes.h"
#include "matrix/io/table-readers.h"
#include "nnet/fst/fst.h"

namespace nnetkit {
namespace {

/// Moves the next `size` bytes of `input` to the end of `bytes`.
void CarryBytes(Input &input, int64 size, std::string &bytes) {
  const std::vector<char> more = ReadRawArray<char>(input, size);
  bytes.append(more.begin(), more.end());
}

template <class T>
int64 CarryCount(Input &input, std::string &bytes) {
  const T count = ReadRaw<T>(input);
  if (count < 0 || count > INT32_MAX - 1) Fail("this is not an FST, or it is damaged");
  bytes.append(reinterpret_cast<const char *>(&count), sizeof count);
  return count;
}

}  // namespace

// This only finds the graph's end. ReadPair checks the rest.
void ReadValue(Input &input, GraphBytes &graph) {
  std::string &bytes = graph.bytes = "";
  if (!input.Lookahead(4).starts_with("\xd6\xfd\xb2\x7e")) {  // Text, up to an empty line.
    bytes = "\n";
    std::string line;
    if (IsSpace(input.Peek()) && input.ReadLine(line) && !Trim(line).empty()) bytes += line + '\n';
    while (input.ReadLine(line) && !Trim(line).empty()) bytes += line + '\n';
    bytes += '\n';
    return;
  }
  constexpr int64 kArcBytes = 16;
  CarryBytes(input, 4, bytes);
  CarryBytes(input, CarryCount<int32>(input, bytes), bytes);
  if (!bytes.ends_with("vector"))
    Fail("Kaldi's search takes a table only of FSTs of the type vector");
  CarryBytes(input, CarryCount<int32>(input, bytes), bytes);  // The type of its arcs.
  CarryBytes(input, 4, bytes);                                // The version.
  if (CarryCount<int32>(input, bytes) != 0)
    Fail("the FST has symbol tables; fstsymbols removes them");
  CarryBytes(input, 16, bytes);  // The properties and the start.
  const int64 num_states = CarryCount<int64>(input, bytes);
  CarryBytes(input, 8, bytes);  // The number of arcs.
  for (int64 state = 0; state < num_states; ++state) {
    CarryBytes(input, 4, bytes);  // The final cost.
    CarryBytes(input, kArcBytes * CarryCount<int64>(input, bytes), bytes);
  }
}

template class SequentialReader<GraphBytes>;

// The option "o" lets the features of an archive go once they have been looked up.
GraphTable::GraphTable(const std::string &graphs, const std::string &features,
                       int32 num_transition_ids, TableTool &tool)
    : name_(graphs),
      graphs_(graphs, tool.shard),
      features_("o," + features),
      num_transition_ids_(num_transition_ids),
      tool_(tool) {}

void GraphTable::ReadPair() {
  ended_ = true;  // It stays so if anything throws.
  const auto graph = graphs_.Next();
  if (!graph) return;
  InContext(fmt::format("{}: graph {}", name_, Quoted(graph->key)), [&] {
    Input input = Input::FromBytes(graph->value.bytes);
    Fst fst;
    ReadValue(input, fst);
    for (const Fst::Arc &arc : fst.Arcs()) {
      if (arc.label <= num_transition_ids_) continue;
      Fail("it has the transition-id {}, and the model has only {}; was it made for another tree?",
           arc.label, num_transition_ids_);
    }
  });
  if (const Matrix *features = features_.Find(graph->key); features == nullptr) {
    tool_.progress->Skip(graph->key, "it has a graph, but no features");
  } else if (KeyedUtterance utterance = {graph->key, *features}; tool_.Admit(utterance)) {
    utterances_ahead_.push_back(std::move(utterance));
    graphs_ahead_.push_back(graph->key + ' ' + graph->value.bytes);
  }
  ended_ = false;
}

}  // namespace nnetkit
