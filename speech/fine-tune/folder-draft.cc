// Copies a folder beside its target, and renames it when it is whole.

#include "speech/fine-tune/folder-draft.h"

#include <unistd.h>

#include <cstdlib>

#include "matrix/error.h"
#include "matrix/io/file.h"

namespace nnetkit {

FolderDraft::FolderDraft(const ModelFolder &source, const std::string &target)
    : source_(std::filesystem::canonical(source.Path())),
      model_file_(std::filesystem::path(source.AcousticModel()).lexically_relative(source.Path())) {
  if (target.empty()) Fail("the new folder needs a name");
  target_ = weakly_canonical(std::filesystem::absolute(target));
  if (!target_.has_filename()) target_ = target_.parent_path();
  if (exists(symlink_status(target_)) && !(is_directory(target_) && is_empty(target_)))
    Fail("{} exists already: remove it, or name another folder", target);
  if (*target_.lexically_relative(source_).begin() != "..")
    Fail("{} lies inside the model's folder, which must stay as it is", target);
  if (access((target_.parent_path() / "").c_str(), W_OK) != 0) FailSystem("cannot create", target);
}

FolderDraft::~FolderDraft() {
  std::error_code ignored;
  if (!scratch_.empty()) remove_all(scratch_, ignored);
}

std::string FolderDraft::Write(const Model &model) {
  if (scratch_.empty()) {
    std::string name = target_.string() + ".partial-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) FailSystem("cannot create", target_.string());
    scratch_ = made_.emplace_back(name).Get();
    std::filesystem::create_directory(made_.emplace_back(scratch_ / "draft").Get());
    for (const auto &entry : std::filesystem::recursive_directory_iterator(
             source_, std::filesystem::directory_options::follow_directory_symlink)) {
      const std::filesystem::path inner = entry.path().lexically_relative(source_);
      const std::filesystem::path copy = made_.emplace_back(scratch_ / "draft" / inner).Get();
      if (entry.is_directory()) create_directory(copy);
      if (entry.is_regular_file() && inner != model_file_) copy_file(entry, copy);
    }
  }
  WriteModel(model, scratch_ / "draft" / model_file_, model.acoustic.value().binary);
  return scratch_ / "draft";
}

void FolderDraft::Publish() {
  if (rename((scratch_ / "draft").c_str(), target_.c_str()) != 0)
    FailSystem("cannot create", target_.string());
}

}  // namespace nnetkit
