#pragma once

// What nnet-recognize and nnet-align share: their flags for audio, and the loop over recordings.

#include "bin/command-line.h"
#include "speech/decode/recordings.h"
#include "speech/model/options.h"
#include "speech/text/result-writer.h"

namespace nnetkit {

class RecordingTool {
 public:
  /// Prints text, at once or when the recordings before have been printed.
  using Printer = std::function<void(const std::string &)>;
  /// Reads the recording, and passes its blocks to the argument.
  using Reader = std::function<void(const AudioUser &)>;

  /// A recording that is left out with a warning, where an Error would make the tool fail.
  struct Skipped {
    std::string reason;
  };

  explicit RecordingTool(CommandLine &command);

  /// After Parse.
  SpeechModel LoadModel(const std::string &folder) const;
  Recordings List(const std::vector<std::string> &arguments, ResultFormat format) const;

  /// Calls work(index, read, print) for each recording, on all threads. One that fails does not
  /// stop the others, but this throws once they are done.
  void ForEach(const Recordings &recordings,
               const std::function<void(size_t, const Reader &, const Printer &)> &work) const;

 private:
  SpeechModelFlags model_flags_;
  AudioOptions audio_;
  Shard shard_;
};

}  // namespace nnetkit
