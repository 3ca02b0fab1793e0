// nnet-fine-tune: adapts a model's folder to transcribed speech.

#include "bin/tools.h"
#include "bin/train-tool.h"
#include "matrix/threads.h"
#include "speech/fine-tune/fine-tune.h"

namespace nnetkit {

void NnetFineTune(CommandLine &command) {
  FineTuneOptions options;
  command.Describe(
      "Adapts a model to a speaker, an accent or a microphone, and writes it as a new folder.\n"
      "DATA is a folder with recordings or a wav.scp, and with the file text, which has a key and\n"
      "its words on each line. Some sentences are held out, and nothing is written if they get "
      "worse.",
      "vosk-model-small-en-us my-speech my-model");
  options.Register(command);
  const auto [folder, data, new_folder] =
      command.Parse(Argument{"MODEL-FOLDER"}, Argument{"DATA"}, Argument{"NEW-FOLDER"});
  SetNumThreads(options.num_threads);
  EpochLog log;
  log.num_epochs = options.train.num_epochs;
  Print(FineTuneFolder(folder, data, new_folder, options, log).Describe() + '\n');
}

}  // namespace nnetkit
