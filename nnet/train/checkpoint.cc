#include "nnet/train/checkpoint.h"

#include "matrix/error.h"
#include "matrix/io/token-stream.h"
#include "matrix/text.h"
#include "nnet/model/model-file.h"

namespace nnetkit {
namespace {

constexpr int32 kVersion = 2;

void ForEachNumber(auto &epoch, int32 version, const auto &visit) {
  for (auto *number :
       {&epoch.learning_rate, &epoch.train.loss, &epoch.train.correct, &epoch.train.weight,
        &epoch.valid.loss, &epoch.valid.correct, &epoch.valid.weight}) {
    visit(*number);
  }
  if (version > 1) visit(epoch.train.trials), visit(epoch.valid.trials);
}

/// Releases up to 0.2 stored a choice as its number.
std::string ChoiceAsWord(const std::string &name, const std::string &stored) {
  const std::map<std::string, std::string_view> choices = {
      {"--optimizer", "adam sgd natural"},
      {"--schedule", "cosine exponential constant"},
      {"--target-type", "none label alignment posterior matrix transition-ids graph ctc"}};
  if (!choices.contains(name)) return stored;
  const std::vector<std::string_view> words = Words(choices.at(name));
  for (size_t i = 0; i < words.size(); ++i) {
    if (stored == std::to_string(i)) return std::string(words[i]);
  }
  return stored;
}

void CheckSettings(TokenReader &reader, const TrainingState &state) {
  reader.Expect("<Settings>");
  while (!reader.Accept("</Settings>")) {
    const std::string name = reader.ReadToken();
    const std::string stored = ChoiceAsWord(name, reader.ReadToken());
    const auto now = state.settings.find(name);
    if (now == state.settings.end()) Fail("it has the unknown setting {}", Quoted(name));
    if (now->second != stored) {
      Fail("it is of another run: {} was {}, and is now {}", name, Quoted(stored),
           Quoted(now->second));
    }
  }
}

/// Copies in place, since the graph and the optimiser point at the components.
void CopyComponents(const Nnet &from, Nnet &to) {
  if (from.NumComponents() != to.NumComponents()) Fail("it holds another network");
  for (int32 c = 0; c < to.NumComponents(); ++c) {
    InContext("it holds another network: component " + Quoted(to.ComponentName(c)), [&] {
      if (from.ComponentName(c) != to.ComponentName(c)) Fail("it is missing");
      to.GetComponent(c).Scale(0);
      to.GetComponent(c).Add(1, from.GetComponent(c));
    });
  }
}

}  // namespace

void WriteCheckpoint(const TrainingState &state, const Nnet &nnet, const Optimizer &optimizer,
                     Output &output) {
  TokenWriter writer = TokenWriter(output, true).FiniteOnly();
  writer.WriteToken("<NnetkitCheckpoint>");
  writer.WriteToken("<Version>");
  writer.Write(kVersion);
  writer.WriteToken("<Settings>");
  for (const auto &[name, value] : state.settings) {
    writer.WriteToken(name);
    writer.WriteToken(value);
  }
  writer.WriteToken("</Settings>");
  writer.WriteToken("<Steps>");
  writer.Write(state.updates_done);
  for (const EpochRecord &epoch : state.epochs) {
    writer.WriteToken("<Epoch>");
    ForEachNumber(epoch, kVersion, [&](double number) { writer.Write(number); });
  }
  WriteNnet(nnet, writer);
  writer.WriteToken("<Optimizer>");
  optimizer.Write(writer);
  writer.WriteToken("</NnetkitCheckpoint>");
}

void ReadCheckpoint(Input &input, TrainingState &state, Nnet &nnet, Optimizer &optimizer) {
  TokenReader reader(input);
  if (!reader.Accept("<NnetkitCheckpoint>")) Fail("this is not a checkpoint");
  int32 version = 0;
  reader.Expect("<Version>");
  reader.Read(version);
  if (version < 1 || version > kVersion)
    Fail("it has the format version {}, and this release reads 1 to {}", version, kVersion);
  CheckSettings(reader, state);
  reader.Expect("<Steps>");
  reader.Read(state.updates_done);
  state.epochs.clear();
  while (reader.Accept("<Epoch>")) {
    EpochRecord &epoch = state.epochs.emplace_back();
    ForEachNumber(epoch, version, [&](double &number) { reader.Read(number); });
    if (version == 1)
      epoch.train.trials = epoch.train.weight, epoch.valid.trials = epoch.valid.weight;
  }
  CopyComponents(ReadNnet(reader), nnet);
  reader.Expect("<Optimizer>");
  optimizer.Read(reader, version > 1);
  reader.Expect("</NnetkitCheckpoint>");
}

}  // namespace nnetkit
