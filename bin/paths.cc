#include "bin/paths.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/io/specifier.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// Only tries the permissions, since opening a named pipe would block.
void CheckWritable(const std::string &path) {
  struct stat info {};
  const bool exists = stat(path.c_str(), &info) == 0;
  if (!exists && errno != ENOENT) FailSystem("cannot open", path);
  if (exists && S_ISDIR(info.st_mode)) Fail("cannot open {}: Is a directory", path);
  if (exists && access(path.c_str(), W_OK) != 0) FailSystem("cannot open", path);
  const bool adds_to_folder = !exists || (S_ISREG(info.st_mode) && !NamesDescriptor(path));
  const std::string folder = FolderOf(FollowLinks(path)) + ".";
  if (adds_to_folder && access(folder.c_str(), W_OK | X_OK) != 0) FailSystem("cannot open", path);
}

}  // namespace

void PathCheck::Add(std::string_view label, const std::string &text, Role role, bool in_place) {
  if (role == Role::kText) return;
  InContext(label, [&] {
    if (role == Role::kFileIn) return AddInput(label, text, in_place);
    if (role == Role::kFileOut) return AddOutput(label, text, in_place);
    const bool writes = role == Role::kTableOut;
    const Specifier table = writes ? Specifier::ForWriting(text) : Specifier::ForReading(text);
    // An scp that is written to, alone, is read: it lists the files to write.
    if (table.archive.empty()) return AddInput(label, table.script, false);
    if (!writes) return AddInput(label, table.archive, false);
    AddOutput(label, table.archive, false);
    if (!table.script.empty()) AddOutput("its scp", table.script, false);
  });
}

void PathCheck::AddInput(std::string_view label, const std::string &rxfilename, bool in_place) {
  const InputName name(rxfilename);
  if (name.kind == InputName::kCommand) return;
  const bool standard = name.kind == InputName::kStandard;
  if (standard && !reader_of_standard_input_.empty()) {
    Fail("standard input can be read only once, and {} takes it", reader_of_standard_input_);
  }
  if (standard) reader_of_standard_input_ = label;
  if (name.offset > 0) in_place = false;
  const std::string path = standard ? "/dev/stdin" : name.target;
  const std::optional<FilePlace> place = LocateFile(path);
  if (!place) return;
  Record({std::string(label), path, in_place, false, *place});
  if (!in_place) claim_.AddInput(path);
}

void PathCheck::AddOutput(std::string_view label, const std::string &wxfilename, bool in_place) {
  const std::string name(Trim(wxfilename));
  if (name.empty()) Fail("the name of an output file is empty");
  if (name.ends_with('|')) {
    Fail("{} is an input pipe; an output is written \"| command\"", Quoted(name));
  }
  if (name.starts_with('|')) return;
  const bool standard = name == "-";
  const std::string path = standard ? "/dev/stdout" : PathOfFileUrl(name).value_or(name);
  if (!standard) CheckWritable(path);
  if (const std::optional<FilePlace> place = LocateFile(path)) {
    Record({std::string(label), standard ? "standard output" : path, in_place && !standard, true,
            *place});
  }
  claim_.AddOutput(path);
}

void PathCheck::Record(Use use) {
  for (const Use &other : uses_) {
    if (other.place != use.place || (!use.writes && !other.writes)) continue;
    if (use.writes && other.writes) {
      Fail("it and {} are the same file, {}", other.label, use.name);
    }
    if (use.in_place && other.in_place) continue;
    Fail("will not overwrite {}: it is also an input, and {} names it too",
         use.writes ? use.name : other.name, other.label);
  }
  uses_.push_back(std::move(use));
}

}  // namespace nnetkit
