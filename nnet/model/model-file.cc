#include "nnet/model/model-file.h"

#include "cudamatrix/device.h"
#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/components/affine.h"
#include "nnet/components/base/component-type.h"
#include "nnet/config-line.h"
#include "nnet/fst/transition-model.h"
#include "nnet/limits.h"

namespace nnetkit {
namespace {

constexpr std::string_view kTransitionModelEnd = "</TransitionModel> ";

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
std::string ReadTransitionModel(Input &input) {
  std::string bytes;
  const std::string_view token = Trim(kTransitionModelEnd);
  while (!bytes.ends_with(token)) {
    if (input.Peek() < 0) Fail("the file is cut short, inside its transition model");
    bytes += static_cast<char>(input.Get());
  }
  return bytes + ' ';
}

void ReadAfterNnet(TokenReader &reader, AcousticParts &acoustic) {
  reader.Expect("<LeftContext>");
  reader.Read(acoustic.left_context);
  reader.Expect("<RightContext>");
  reader.Read(acoustic.right_context);
  reader.Expect("<Priors>");
  reader.Read(acoustic.priors);
}

std::unique_ptr<Component> ReadComponentFor(ModelUse use, TokenReader &reader) {
  std::unique_ptr<Component> component = NewOfNextType(reader);
  auto *weighted = dynamic_cast<WeightedComponent *>(component.get());
  if (weighted != nullptr && use == ModelUse::kEngine && !UsingGpu()) weighted->KeepStoredForm();
  component->Read(reader);
  return component;
}

void EndTextLine(TokenWriter &writer) {
  if (!writer.Binary()) writer.Bytes().Write("\n");
}

}  // namespace

Nnet ReadNnet(TokenReader &reader, ModelUse use) {
  if (!reader.Accept("<Nnet3>")) FailNotNnet3(reader.PeekToken());
  std::vector<Node> nodes = ReadNodes(reader);
  int32 count = 0;
  reader.Expect("<NumComponents>");
  reader.Read(count);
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
  writer.WriteToken("<NumComponents>");
  writer.Write(nnet.NumComponents());
  EndTextLine(writer);
  for (int32 c = 0; c < nnet.NumComponents(); ++c) {
    writer.WriteToken("<ComponentName>");
    writer.WriteToken(nnet.ComponentName(c));
    InContext("will not write component " + Quoted(nnet.ComponentName(c)), [&] {
      TokenWriter finite = writer.FiniteOnly();
      nnet.GetComponent(c).Write(finite);
    });
    EndTextLine(writer);
  }
  writer.WriteToken("</Nnet3>");
}

Model ReadModel(Input &input, ModelUse use) {
  TokenReader reader(input);
  Model model;
  if (reader.Accept("<TransitionModel>")) {
    model.acoustic = AcousticParts{ReadTransitionModel(input), reader.Binary()};
  }
  model.nnet = ReadNnet(reader, use);
  if (model.acoustic) ReadAfterNnet(reader, *model.acoustic);
  return model;
}

Model ReadModel(const std::string &rxfilename, ModelUse use) {
  Input input(rxfilename);
  Model model = InContext(input.Name(), [&] { return ReadModel(input, use); });
  input.Close();
  return model;
}

AcousticParts ReadTransitionModelFile(const std::string &rxfilename) {
  Input input(rxfilename);
  AcousticParts acoustic = InContext(input.Name(), [&] {
    TokenReader reader(input);
    reader.Expect("<TransitionModel>");
    return AcousticParts{ReadTransitionModel(input), reader.Binary()};
  });
  input.Close();
  return acoustic;
}

void WriteTransitionModel(const AcousticParts &acoustic, TokenWriter &writer) {
  writer.WriteToken("<TransitionModel>");
  if (writer.Binary() != acoustic.binary) {
    return TransitionModel::FromBytes(acoustic.transition_model, acoustic.binary).Write(writer);
  }
  writer.Bytes().Write(acoustic.transition_model);
  EndTextLine(writer);
}

void WriteNnet(const Nnet &nnet, const std::string &wxfilename, bool binary) {
  Output output(wxfilename);
  TokenWriter writer(output, binary);
  WriteNnet(nnet, writer);
  output.Close();
}

void WriteModel(const Model &model, const std::string &wxfilename, bool binary) {
  if (!model.acoustic) return WriteNnet(model.nnet, wxfilename, binary);
  const AcousticParts &acoustic = *model.acoustic;
  Output output(wxfilename);
  TokenWriter writer(output, binary);
  WriteTransitionModel(acoustic, writer);
  WriteNnet(model.nnet, writer);
  writer.WriteToken("<LeftContext>");
  writer.Write(acoustic.left_context);
  writer.WriteToken("<RightContext>");
  writer.Write(acoustic.right_context);
  writer.WriteToken("<Priors>");
  InContext("will not write the priors",
            [&] { writer.FiniteOnly().Write(ConstVectorView(acoustic.priors)); });
  output.Close();
}

}  // namespace nnetkit
