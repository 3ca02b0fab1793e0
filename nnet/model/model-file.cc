#include "nnet/model/model-file.h"

#include "cudamatrix/device.h"
#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/components/affine.h"
#include "nnet/config-line.h"
#include "nnet/fst/transition-model.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

/// Says what a file is, given the token that stands where <Nnet3> should.
[[noreturn]] void FailNotNnet3(const std::string &token) {
  if (token == "<DIMENSION>" || token == "<DiagGMM>" || token == "<FullGMM>") {
    Fail("this is a GMM model, not an nnet3 network");
  }
  if (token == "<Nnet>") Fail("this is an nnet1 or nnet2 model, not an nnet3 network");
  if (token == "input-node" || token == "component" || token.starts_with('#')) {
    Fail("this is a config, not a model; nnet-init makes a model of it");
  }
  Fail("this is not an nnet3 model: expected <Nnet3>, got {}", Quoted(token));
}

/// The nodes are lines of text even in a binary file, and end with an empty one.
std::vector<Node> ReadNodes(TokenReader &reader) {
  Input &input = reader.Bytes();
  if (reader.Binary() && input.Peek() == '\r') {
    Fail(
        "this binary model is damaged: its line ends were converted to CRLF, as by a transfer in "
        "text mode");
  }
  std::vector<Node> nodes;
  std::string text;
  for (input.ReadLine(text); !input.Lookahead(5).starts_with("<NumC");) {
    if (!input.ReadLine(text) || input.Peek() < 0) Fail("the file is cut short, among its nodes");
    if (nodes.size() > kMaxNodes) Fail("there are too many nodes; the limit is {}", kMaxNodes);
    InContext("the line " + Quoted(text), [&] {
      ConfigLine line(text);
      if (!line.Empty()) nodes.push_back(ParseNode(line));
    });
  }
  return nodes;
}

/// A transition model has no length field, so its end is found by its closing token.
AcousticParts ReadTransitionModel(TokenReader &reader) {
  Input &input = reader.Bytes();
  std::string bytes;
  while (!bytes.ends_with("</TransitionModel>")) {
    if (input.Peek() < 0) Fail("the file is cut short, inside its transition model");
    bytes += static_cast<char>(input.Get());
  }
  return {bytes + ' ', reader.Binary()};
}

std::unique_ptr<Component> ReadComponentFor(ModelUse use, TokenReader &reader) {
  std::unique_ptr<Component> component = NewOfNextType(reader);
  auto *weighted = dynamic_cast<WeightedComponent *>(component.get());
  if (weighted != nullptr && use == ModelUse::kEngine && !UsingGpu()) weighted->KeepStoredForm();
  component->Read(reader);
  return component;
}

Model ReadModel(TokenReader &reader, ModelUse use) {
  if (!reader.Accept("<TransitionModel>")) return {ReadNnet(reader, use)};
  AcousticParts acoustic = ReadTransitionModel(reader);
  Nnet nnet = ReadNnet(reader, use);
  acoustic.left_context = ReadField<int32>(reader, "<LeftContext>");
  acoustic.right_context = ReadField<int32>(reader, "<RightContext>");
  acoustic.priors = ReadField<Vector>(reader, "<Priors>");
  return {std::move(nnet), std::move(acoustic)};
}

}  // namespace

Nnet ReadNnet(TokenReader &reader, ModelUse use) {
  if (!reader.Accept("<Nnet3>")) FailNotNnet3(reader.PeekToken());
  std::vector<Node> nodes = ReadNodes(reader);
  const auto count = ReadField<int32>(reader, "<NumComponents>");
  if (count < 0 || count > kMaxNodes)
    Fail("it has {} components; the limit is {}", count, kMaxNodes);
  std::vector<Nnet::NamedComponent> components;
  for (int32 c = 0; c < count; ++c) {
    InContext(c == 0 ? "its first component" : "after component " + Quoted(components.back().name),
              [&] { reader.Expect("<ComponentName>"); });
    const std::string name = reader.ReadToken();
    components.push_back({name, InContext("component " + Quoted(name),
                                          [&] { return ReadComponentFor(use, reader); })});
  }
  reader.Expect("</Nnet3>");
  return {std::move(nodes), std::move(components)};
}

void WriteNnet(const Nnet &nnet, TokenWriter &writer) {
  writer.WriteToken("<Nnet3>");
  for (const Node &node : nnet.Nodes()) {
    const std::string line = ToString(node);
    if (line.size() > kMaxLineLength)
      Fail("will not write {}: its line has over {} bytes", Describe(node), kMaxLineLength);
    writer.Bytes().Write("\n" + line);
  }
  writer.Bytes().Write("\n\n");
  writer.WriteField("<NumComponents>", nnet.NumComponents());
  writer.EndLine();
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    writer.WriteToken("<ComponentName>");
    writer.WriteToken(nnet.ComponentName(c));
    InContext("will not write component " + Quoted(nnet.ComponentName(c)), [&] {
      TokenWriter finite = writer.FiniteOnly();
      nnet.GetComponent(c).Write(finite);
    });
    writer.EndLine();
  }
  writer.WriteToken("</Nnet3>");
}

Model ReadModel(Input &input, ModelUse use) {
  TokenReader reader(input);
  return ReadModel(reader, use);
}

Model ReadModel(const std::string &rxfilename, ModelUse use) {
  Model model;
  ReadTokenFile(rxfilename, [&](TokenReader &reader) { model = ReadModel(reader, use); });
  return model;
}

AcousticParts ReadTransitionModelFile(const std::string &rxfilename) {
  AcousticParts acoustic;
  ReadTokenFile(rxfilename, [&](TokenReader &reader) {
    reader.Expect("<TransitionModel>");
    acoustic = ReadTransitionModel(reader);
  });
  return acoustic;
}

void WriteTransitionModel(const AcousticParts &acoustic, TokenWriter &writer) {
  writer.WriteToken("<TransitionModel>");
  if (writer.Binary() != acoustic.binary) {
    return TransitionModel::FromBytes(acoustic.transition_model, acoustic.binary).Write(writer);
  }
  writer.Bytes().Write(acoustic.transition_model);
  writer.EndLine();
}

void WriteNnet(const Nnet &nnet, const std::string &wxfilename, bool binary) {
  WriteTokenFile(wxfilename, binary, [&](TokenWriter &writer) { WriteNnet(nnet, writer); });
}

void WriteModel(const Model &model, const std::string &wxfilename, bool binary) {
  if (!model.acoustic) return WriteNnet(model.nnet, wxfilename, binary);
  const AcousticParts &acoustic = *model.acoustic;
  WriteTokenFile(wxfilename, binary, [&](TokenWriter &writer) {
    WriteTransitionModel(acoustic, writer);
    WriteNnet(model.nnet, writer);
    writer.WriteField("<LeftContext>", acoustic.left_context);
    writer.WriteField("<RightContext>", acoustic.right_context);
    InContext("will not write the priors",
              [&] { writer.FiniteOnly().WriteField("<Priors>", acoustic.priors); });
  });
}

}  // namespace nnetkit
