// nnet-align: the times of a transcript's words and phones.

#include "bin/audio/recording-tool.h"
#include "bin/tools.h"
#include "matrix/error.h"
#include "speech/model/parts.h"
#include "speech/text/transcript.h"

namespace nnetkit {

void NnetAlign(CommandLine &command) {
  using enum ResultFormat;
  ResultWriter::Options output = {.format = kCtm};
  command.Describe(
      "Finds when each word of a transcript is said. AUDIO is a file, and TEXT holds its words;\n"
      "or AUDIO is scp:wav.scp, and TEXT has a key and its words on each line.",
      "--phones --format=textgrid vosk-model-small-en-us talk.wav talk.txt");
  RecordingTool tool(command);
  command.Choice(
      "format", output.format,
      {{"ctm", kCtm}, {"json", kJson}, {"textgrid", kTextGrid}, {"srt", kSrt}, {"vtt", kVtt}},
      "What to print");
  command.Flag("phones", output.phones, "Give the times of the phones");
  const auto [folder, audio, text] =
      command.Parse(Argument{"MODEL-FOLDER"}, Argument{"AUDIO"}, FileIn("TEXT"));
  if (output.phones && (output.format == kSrt || output.format == kVtt))
    Fail("subtitles cannot show --phones");
  for (const auto &[name, value] : command.Values()) {
    const bool for_recognition = name.ends_with("beam") || name.ends_with("-active") ||
                                 name.starts_with("endpoint.rule") || name == "graph-scale" ||
                                 name == "strict-margin" || name == "extra-word-probability";
    if (for_recognition && command.Given(name))
      Fail("--{} is for recognition, and cannot act here", name);
  }

  const Recordings recordings = tool.List({audio}, output.format);
  const SpeechModel model = tool.LoadModel(folder);
  const std::map<std::string, std::string> transcripts =
      ReadTranscripts(text, IsSpecifier(audio) || recordings.Size() == 0 ? "" : recordings.Key(0));

  tool.ForEach(recordings, [&, &text = text](size_t i, const RecordingTool::Reader &read,
                                             const RecordingTool::Printer &print) {
    const auto transcript = transcripts.find(recordings.Key(i));
    if (transcript == transcripts.end())
      throw RecordingTool::Skipped{fmt::format("{} has no line for {}", text, recordings.Key(i))};
    try {
      Transcript(model.Parts().language, transcript->second);
    } catch (const UnknownWord &error) {
      throw RecordingTool::Skipped{fmt::format("{}: {}", text, error.what())};
    }
    std::optional<Aligner> aligner;
    double seconds = 0;
    read([&](const AudioBlock &block) {
      if (!aligner) aligner.emplace(model, transcript->second, block.rate);
      aligner->Accept(block.samples);
      seconds += static_cast<double>(block.samples.size()) / block.rate;
    });
    const std::vector<AlignedWord> words =
        InContext(recordings.Key(i), [&] { return aligner->Finish(); });
    print(ResultWriter(output, recordings.Key(i)).Alignment(words, seconds));
  });
}

}  // namespace nnetkit
