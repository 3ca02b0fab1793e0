#include "nnet/fst/transition-model.h"

#include <algorithm>
#include <map>

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

/// The binary form has a list that is as long as the highest phone's number.
constexpr int32 kMaxPhone = 1 << 20;

int32 ReadInt(TokenReader &reader) { return ReadField<int32>(reader); }

std::pair<int32, BaseFloat> ReadTransition(TokenReader &reader) {
  return {ReadInt(reader), ReadField<BaseFloat>(reader)};
}

void WriteLine(TokenWriter &writer, std::string_view token) {
  writer.WriteToken(token);
  writer.EndLine();
}

}  // namespace

TransitionModel::TransitionModel(TokenReader &reader) {
  InContext("the transition model", [&] {
    reader.Expect("<Topology>");
    reader.Binary() ? ReadBinaryTopology(reader) : ReadTextTopology(reader);
    ReadTuples(reader);
    log_probs_ = ReadField<Vector>(reader, "<LogProbs>");
    reader.Expect("</LogProbs>");
    reader.Expect("</TransitionModel>");
    NumberTransitions();
  });
}

TransitionModel TransitionModel::FromBytes(std::string_view bytes, bool binary) {
  Input input = Input::FromBytes(std::string("\0B", binary ? 2 : 0).append(bytes));
  TokenReader reader(input);
  return TransitionModel(reader);
}

int32 TransitionModel::Pdf(int32 transition_id) const {
  if (transition_id < 1 || transition_id > NumTransitionIds()) {
    Fail("the transition-id {} is out of range: the model has 1 to {}", transition_id,
         NumTransitionIds());
  }
  return transitions_[transition_id].pdf;
}

void TransitionModel::ReadTextTopology(TokenReader &reader) {
  while (!reader.Accept("</Topology>")) {
    Hmm &hmm = hmms_.emplace_back();
    reader.Expect("<TopologyEntry>");
    reader.Expect("<ForPhones>");
    while (!reader.Accept("</ForPhones>")) hmm.phones.push_back(Parse<int32>(reader.ReadToken()));
    while (!reader.Accept("</TopologyEntry>")) {
      if (ReadField<int32>(reader, "<State>") != std::ssize(hmm.states))
        Fail("an HMM's states are out of order");
      HmmState &state = hmm.states.emplace_back();
      if (reader.Accept("<PdfClass>") || reader.Accept("<ForwardPdfClass>")) {
        state.forward_class = ReadInt(reader);
        state.self_loop_class =
            reader.Accept("<SelfLoopPdfClass>") ? ReadInt(reader) : state.forward_class;
      }
      while (reader.Accept("<Transition>")) state.transitions.push_back(ReadTransition(reader));
      reader.Expect("</State>");
    }
  }
}

void TransitionModel::ReadBinaryTopology(TokenReader &reader) {
  std::vector<int32> phones;
  std::vector<int32> hmm_of_phone;
  reader.Read(phones);
  reader.Read(hmm_of_phone);
  int32 count = ReadInt(reader);
  const bool has_self_loop_pdfs = count == -1;  // A mark, which the count follows.
  if (has_self_loop_pdfs) count = ReadInt(reader);
  while (std::ssize(hmms_) < count) {
    Hmm &hmm = hmms_.emplace_back();
    for (int32 states = ReadInt(reader); states > 0; --states) {
      HmmState &state = hmm.states.emplace_back();
      state.forward_class = ReadInt(reader);
      state.self_loop_class = has_self_loop_pdfs ? ReadInt(reader) : state.forward_class;
      for (int32 left = ReadInt(reader); left > 0; --left) {
        state.transitions.push_back(ReadTransition(reader));
      }
    }
  }
  for (const int32 phone : phones) {
    const int32 hmm = phone >= 0 && phone < std::ssize(hmm_of_phone) ? hmm_of_phone[phone] : -1;
    if (hmm < 0 || hmm >= count) Fail("the phone {} has no HMM", phone);
    hmms_[hmm].phones.push_back(phone);
  }
  reader.Expect("</Topology>");
}

void TransitionModel::ReadTuples(TokenReader &reader) {
  const bool triples = reader.Accept("<Triples>");
  if (!triples) reader.Expect("<Tuples>");
  for (int32 left = ReadInt(reader); left > 0; --left) {
    Tuple tuple = {ReadInt(reader), ReadInt(reader), ReadInt(reader)};
    tuple.self_loop_pdf = triples ? tuple.forward_pdf : ReadInt(reader);
    tuples_.push_back(tuple);
  }
  reader.Expect(triples ? "</Triples>" : "</Tuples>");
}

void TransitionModel::NumberTransitions() {
  std::map<int32, const Hmm *> hmm_of_phone;
  for (const Hmm &hmm : hmms_) {
    for (const int32 phone : hmm.phones) {
      if (phone < 1 || phone > kMaxPhone) Fail("the phone {} is out of range", phone);
      if (!hmm_of_phone.emplace(phone, &hmm).second) Fail("the phone {} has two HMMs", phone);
    }
  }
  for (const Tuple &tuple : tuples_) {
    const auto found = hmm_of_phone.find(tuple.phone);
    if (found == hmm_of_phone.end() || tuple.state < 0 ||
        tuple.state >= std::ssize(found->second->states)) {
      Fail("the phone {} has no HMM state {}", tuple.phone, tuple.state);
    }
    for (const int32 pdf : {tuple.forward_pdf, tuple.self_loop_pdf}) {
      if (pdf < 0 || pdf >= kMaxDim) Fail("the pdf {} is out of range", pdf);
      num_pdfs_ = std::max(num_pdfs_, pdf + 1);
    }
    for (const auto &[next, probability] : found->second->states[tuple.state].transitions) {
      const bool loops = next == tuple.state;
      transitions_.push_back({loops ? tuple.self_loop_pdf : tuple.forward_pdf, tuple.phone,
                              tuple.state, static_cast<int32>(&tuple - tuples_.data()), loops});
    }
    if (transitions_.size() > log_probs_.size()) break;
  }
  if (transitions_.size() != log_probs_.size()) {
    Fail("its {} log-probabilities do not match its transitions", log_probs_.size());
  }
}

bool TransitionModel::HasSelfLoopPdfs() const {
  for (const Hmm &hmm : hmms_) {
    for (const HmmState &state : hmm.states) {
      if (state.forward_class != state.self_loop_class) return true;
    }
  }
  return false;
}

void TransitionModel::Write(TokenWriter &writer) const {
  writer.EndLine();
  WriteLine(writer, "<Topology>");
  writer.Binary() ? WriteBinaryTopology(writer) : WriteTextTopology(writer);
  WriteLine(writer, "</Topology>");
  const bool triples = !HasSelfLoopPdfs();
  writer.WriteField(triples ? "<Triples>" : "<Tuples>", static_cast<int32>(tuples_.size()));
  writer.EndLine();
  for (const Tuple &tuple : tuples_) {
    for (const int32 number : {tuple.phone, tuple.state, tuple.forward_pdf}) writer.Write(number);
    if (!triples) writer.Write(tuple.self_loop_pdf);
    writer.EndLine();
  }
  WriteLine(writer, triples ? "</Triples>" : "</Tuples>");
  WriteLine(writer, "<LogProbs>");
  writer.Write(ConstVectorView(log_probs_));
  WriteLine(writer, "</LogProbs>");
  writer.WriteToken("</TransitionModel>");
}

void TransitionModel::WriteTextTopology(TokenWriter &writer) const {
  const bool has_self_loop_pdfs = HasSelfLoopPdfs();
  for (const Hmm &hmm : hmms_) {
    WriteLine(writer, "<TopologyEntry>");
    WriteLine(writer, "<ForPhones>");
    for (const int32 phone : hmm.phones) writer.Write(phone);
    writer.EndLine();
    WriteLine(writer, "</ForPhones>");
    for (int32 s = 0; s < std::ssize(hmm.states); ++s) {
      const HmmState &state = hmm.states[s];
      writer.WriteField("<State>", s);
      if (state.forward_class != kNoPdfClass) {
        writer.WriteField(has_self_loop_pdfs ? "<ForwardPdfClass>" : "<PdfClass>",
                          state.forward_class);
        if (has_self_loop_pdfs) writer.WriteField("<SelfLoopPdfClass>", state.self_loop_class);
      }
      for (const auto &[next, probability] : state.transitions) {
        writer.WriteField("<Transition>", next);
        writer.Write(probability);
      }
      WriteLine(writer, "</State>");
    }
    WriteLine(writer, "</TopologyEntry>");
  }
}

void TransitionModel::WriteBinaryTopology(TokenWriter &writer) const {
  std::vector<int32> phones;
  std::vector<int32> hmm_of_phone;
  for (int32 h = 0; h < std::ssize(hmms_); ++h) {
    for (const int32 phone : hmms_[h].phones) {
      phones.push_back(phone);
      if (phone >= std::ssize(hmm_of_phone)) hmm_of_phone.resize(phone + 1, -1);
      hmm_of_phone[phone] = h;
    }
  }
  std::sort(phones.begin(), phones.end());
  writer.Write(std::span<const int32>(phones));
  writer.Write(std::span<const int32>(hmm_of_phone));
  const bool has_self_loop_pdfs = HasSelfLoopPdfs();
  if (has_self_loop_pdfs) writer.Write(int32{-1});
  writer.Write(static_cast<int32>(hmms_.size()));
  for (const Hmm &hmm : hmms_) {
    writer.Write(static_cast<int32>(hmm.states.size()));
    for (const HmmState &state : hmm.states) {
      writer.Write(state.forward_class);
      if (has_self_loop_pdfs) writer.Write(state.self_loop_class);
      writer.Write(static_cast<int32>(state.transitions.size()));
      for (const auto &[next, probability] : state.transitions) {
        writer.Write(next);
        writer.Write(probability);
      }
    }
  }
}

}  // namespace nnetkit
