// Tells a model folder's layout, and says what is missing from one.

#include "speech/model/folder.h"

#include <fmt/ranges.h>

#include <filesystem>
#include <set>

#include "matrix/error.h"

namespace nnetkit {
namespace {

namespace fs = std::filesystem;

std::string FirstPresent(const fs::path &folder, std::initializer_list<std::string_view> names) {
  std::error_code absent;
  for (const std::string_view name : names) {
    if (fs::exists(folder / name, absent)) return folder / name;
  }
  return "";
}

/// The subfolders that hold one of `names`.
std::set<std::string> SubfoldersWith(const fs::path &folder,
                                     std::initializer_list<std::string_view> names) {
  std::set<std::string> found;
  std::error_code unreadable;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, unreadable)) {
    if (!FirstPresent(entry, names).empty()) found.insert(entry.path());
  }
  return found;
}

}  // namespace

ModelFolder::ModelFolder(std::string path, const std::string &graph)
    : path_(std::move(path)), graph_(graph) {
  std::error_code absent;
  if (!fs::is_directory(path_, absent)) {
    Fail("{} is not a model's folder: {}", path_,
         !fs::exists(path_, absent) ? "it does not exist"
         : path_.ends_with(".zip")  ? "unpack it first"
                                    : "it is a file");
  }
  if (AcousticModel().empty()) {
    const auto inside = SubfoldersWith(path_, {"am/final.mdl", "final.mdl"});
    if (inside.empty())
      Fail("{} is not a model's folder: it has no am/final.mdl or final.mdl", path_);
    Fail("{} is not a model's folder, but holds one: give {}", path_, fmt::join(inside, " or "));
  }
  layout_ = !Find({"am/final.mdl"}).empty()       ? Layout::kVosk
            : !Find({"conf/online.conf"}).empty() ? Layout::kKaldi
                                                  : Layout::kFlatVosk;

  const std::initializer_list<std::string_view> graphs = {"HCLG.fst", "HCLr.fst", "Gr.fst"};
  for (const fs::path &usual : {fs::path(path_) / "graph", fs::path(path_)}) {
    if (graph_.empty() && !FirstPresent(usual, graphs).empty()) graph_ = usual;
  }
  if (!graph_.empty()) return;
  const auto others = SubfoldersWith(path_, graphs);
  if (others.size() > 1) {
    Fail("{} has several graphs; choose one with --graph: {}", path_, fmt::join(others, ", "));
  }
  graph_ = others.empty() ? (fs::path(path_) / "graph").string() : *others.begin();
}

std::string ModelFolder::Find(std::initializer_list<std::string_view> names) const {
  return FirstPresent(path_, names);
}

std::string ModelFolder::Require(std::initializer_list<std::string_view> names,
                                 std::string_view purpose) const {
  std::string found = Find(names);
  if (found.empty()) Fail("{} has no {}, which {}", path_, *names.begin(), purpose);
  return found;
}

std::string ModelFolder::FindWithGraph(std::string_view name) const {
  return FirstPresent(graph_, {name, fmt::format("phones/{}", name)});
}

std::string ModelFolder::RequireWithGraph(std::string_view name, std::string_view purpose) const {
  std::string found = FindWithGraph(name);
  if (found.empty()) Fail("{} has no {}, which {}", graph_, name, purpose);
  return found;
}

}  // namespace nnetkit
