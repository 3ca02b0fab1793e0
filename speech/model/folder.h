#pragma once

// Finds a model's files, in either of Vosk's layouts or in that of Kaldi's
// prepare_online_decoding.sh. Only the folder's own files are ever used: a path inside a config
// file is not followed, so a downloaded model can run no command.

#include <initializer_list>
#include <string>
#include <string_view>

namespace nnetkit {

class ModelFolder {
 public:
  enum class Layout { kVosk, kFlatVosk, kKaldi };

  /// `graph` is the folder of the graph, if it is not the model's own. Throws if `path` holds no
  /// model, and then names any that lies inside it.
  explicit ModelFolder(std::string path, const std::string &graph = "");

  const std::string &Path() const { return path_; }
  Layout GetLayout() const { return layout_; }

  // These give the path of the first of `names` that exists, or else "". The Require forms throw.

  std::string Find(std::initializer_list<std::string_view> names) const;
  std::string Require(std::initializer_list<std::string_view> names,
                      std::string_view purpose) const;
  /// In the graph's folder, or its phones/.
  std::string FindWithGraph(std::string_view name) const;
  std::string RequireWithGraph(std::string_view name, std::string_view purpose) const;

  std::string AcousticModel() const { return Find({"am/final.mdl", "final.mdl"}); }

 private:
  std::string path_;
  std::string graph_;
  Layout layout_ = Layout::kVosk;
};

}  // namespace nnetkit
