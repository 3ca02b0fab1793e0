// nnet-recognize: from audio to words.

#include "bin/audio/recording-tool.h"
#include "bin/tools.h"
#include "matrix/error.h"

namespace nnetkit {

void NnetRecognize(CommandLine &command) {
  using enum ResultFormat;
  ResultFormat format = kText;
  std::string grammar_file;
  RecognizerFlags settings;
  command.Describe(
      "Recognises speech, with one of Vosk's or Kaldi's model folders. AUDIO is files, "
      "scp:wav.scp, or - for standard input.\n"
      "The folder's model.conf gives the defaults of the search's flags.",
      "--format=srt vosk-model-small-en-us lecture.flac");
  RecordingTool tool(command);
  command.Choice("format", format,
                 {{"text", kText}, {"ctm", kCtm}, {"json", kJson}, {"srt", kSrt}, {"vtt", kVtt}},
                 "What to print");
  command.Flag("grammar", grammar_file, Role::kFileIn,
               "A phrase on each line, in place of the language model");
  settings.Register(command);
  const std::vector<std::string> arguments = command.ParseList({{"MODEL-FOLDER"}, {"AUDIO..."}});
  if (settings.grammar.strict && grammar_file.empty()) Fail("--strict-grammar needs --grammar");
  if (command.Given("strict-margin") && !settings.grammar.strict)
    Fail("--strict-margin needs --strict-grammar");
  if (settings.alternatives > 0 && format != kJson) Fail("--alternatives needs --format=json");

  const Recordings recordings = tool.List({arguments.begin() + 1, arguments.end()}, format);
  const SpeechModel model = tool.LoadModel(arguments[0]);
  std::optional<Grammar> grammar;
  if (!grammar_file.empty()) grammar = Grammar::Read(model, grammar_file, settings.grammar);

  tool.ForEach(recordings, [&](size_t i, const RecordingTool::Reader &read,
                               const RecordingTool::Printer &print) {
    // Files are named too where there are several, so that a line tells which it is of.
    ResultWriter writer(
        {format, recordings.IsListed(i) || arguments.size() > 2, recordings.IsStandardInput(i)},
        recordings.Key(i));
    const auto write = [&](const std::vector<Recognition> &results) {
      for (const Recognition &result : results) print(writer.Add(result));
    };
    std::optional<Recognizer> recognizer;
    read([&](const AudioBlock &block) {
      if (!recognizer) {
        recognizer.emplace(model, block.rate);
        recognizer->SetAlternatives(settings.alternatives);
        if (grammar) recognizer->SetGrammar(&*grammar);
      }
      write(recognizer->Accept(block.samples));
    });
    write(recognizer->Finish());
    print(writer.Finish());
  });
}

}  // namespace nnetkit
