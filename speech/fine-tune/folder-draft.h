#pragma once

// A copy of a model's folder with another network, which appears whole or not at all.

#include <filesystem>
#include <list>

#include "matrix/io/replacement.h"
#include "nnet/model/model-file.h"
#include "speech/model/folder.h"

namespace nnetkit {

class FolderDraft {
 public:
  /// Writes nothing yet. Throws unless `target` can be made, or is an empty folder, and lies
  /// outside `source`.
  FolderDraft(const ModelFolder &source, const std::string &target);
  FolderDraft(const FolderDraft &) = delete;
  /// Removes the draft, unless it was published.
  ~FolderDraft();

  /// Gives the draft this acoustic model, and returns its path. The first call copies all other
  /// files; a link becomes the file that it leads to.
  std::string Write(const Model &model);
  /// Renames the draft to the target.
  void Publish();

 private:
  std::filesystem::path source_;
  std::filesystem::path model_file_;  ///< Within either folder.
  std::filesystem::path target_;
  std::filesystem::path scratch_;  ///< Beside the target. It holds the draft, once there is one.
  std::list<TemporaryPath> made_;  ///< For a signal that stops the process.
};

}  // namespace nnetkit
