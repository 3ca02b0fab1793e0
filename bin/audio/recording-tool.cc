// Works on many recordings at once, and prints their results in order.

#include "bin/audio/recording-tool.h"

#include <mutex>

#include "bin/progress.h"
#include "matrix/error.h"
#include "matrix/threads.h"

namespace nnetkit {

RecordingTool::RecordingTool(CommandLine &command) : model_flags_(command) {
  audio_.Register(command);
  command.Flag("shard", shard_, "Do only every N-th recording");
}

SpeechModel RecordingTool::LoadModel(const std::string &folder) const {
  SetNumThreads(model_flags_.NumThreads());
  return SpeechModel(folder, model_flags_.Given());
}

Recordings RecordingTool::List(const std::vector<std::string> &arguments,
                               ResultFormat format) const {
  Recordings recordings(arguments, shard_);
  if (HoldsOneRecording(format) && recordings.Size() > 1) {
    Fail("this --format holds one recording, and there are {}", recordings.Size());
  }
  return recordings;
}

void RecordingTool::ForEach(
    const Recordings &recordings,
    const std::function<void(size_t, const Reader &, const Printer &)> &work) const {
  // Progress counts frames of 10 ms. One recording is printed as it goes, and fills the bar alone.
  constexpr double kFramesPerSecond = 100;
  const bool alone = recordings.Size() == 1;
  Progress progress(recordings.Size());
  std::mutex progress_mutex;
  size_t next = 0, failures = 0;
  RunInOrder(alone ? 1 : NumThreads(), [&]() -> Job {
    if (next == recordings.Size()) return nullptr;
    return [&, i = next++]() -> Delivery {
      const Reader read = [&](const AudioUser &use) {
        int64 samples = 0, frames = 0, counted = 0;
        recordings.Read(i, audio_, [&](const AudioBlock &block) {
          use(block);
          samples += std::ssize(block.samples);
          frames = static_cast<int64>(kFramesPerSecond * static_cast<double>(samples) / block.rate);
          const std::lock_guard lock(progress_mutex);
          if (alone) progress.SetShare(block.share);
          // A bar would mix with live words on the terminal.
          if (!recordings.IsStandardInput(i))
            progress.Add(frames - std::exchange(counted, frames), 0);
        });
        if (frames > counted) progress.Add(frames - counted, 0);
      };
      std::string text;
      std::optional<std::string> reason;
      bool failed = false;
      try {
        work(i, read, [&](const std::string &more) { alone ? Print(more) : void(text += more); });
      } catch (const Skipped &skipped) {
        if (alone) throw Error(skipped.reason);
        reason = skipped.reason;
      } catch (const Error &error) {
        if (alone) throw;
        reason = error.what();
        failed = !recordings.MayFail(i);
      }
      return [&, i, text = std::move(text), reason, failed] {
        const std::lock_guard lock(progress_mutex);
        failures += failed;
        if (reason) return progress.Skip(recordings.Key(i), *reason);
        Print(text);
        progress.Add(0);
      };
    };
  });
  if (failures > 0)
    Fail("{} of {} recordings failed, and are left out", failures, recordings.Size());
  progress.Finish("the audio", true);
}

}  // namespace nnetkit
