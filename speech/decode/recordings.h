#pragma once

// Lists of recordings, and their samples a block at a time, so that a long one takes no more memory
// than a short one.

#include <functional>

#include "matrix/io/table-source.h"
#include "matrix/options/flag-set.h"

namespace nnetkit {

struct AudioOptions {
  void Register(FlagSet &flags);

  float raw_rate =
      0;  ///< If positive, the audio is bare 16-bit samples of one channel, at this rate.
  int32 channel = -1;  ///< -1 for the mean of all.
};

struct AudioBlock {
  float rate = 0;
  ConstVectorView samples;
  double share = 0;  ///< How much of the recording has been read; 0 if that is unknown.
};

using AudioUser = std::function<void(const AudioBlock &)>;

/// Calls `use` at least once. Samples from a pipe are handed on as they arrive, if they are bare or
/// in a 16-bit WAV file. Errors give the cause alone.
void ReadAudio(Input &input, const AudioOptions &options, const AudioUser &use);

class Recordings {
 public:
  /// Each argument is a file, "-", or "scp:" and a list. A file's key is its name without its
  /// folder and extension, unless two would then be the same.
  Recordings(const std::vector<std::string> &arguments, Shard shard);

  size_t Size() const { return entries_.size(); }
  const std::string &Key(size_t i) const { return entries_[i].line.key; }
  bool IsListed(size_t i) const { return entries_[i].list != nullptr; }
  /// Whether its list has the option p, under which a bad recording is no error.
  bool MayFail(size_t i) const { return IsListed(i) && entries_[i].list->Options().permissive; }
  bool IsStandardInput(size_t i) const { return entries_[i].line.location == "-"; }
  /// Errors name the recording. Any thread may call it.
  void Read(size_t i, const AudioOptions &options, const AudioUser &use) const;

 private:
  struct Entry {
    ScriptLine line;
    std::shared_ptr<const TableSource> list;
  };

  std::vector<Entry> entries_;
};

}  // namespace nnetkit
