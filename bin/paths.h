#pragma once

// The one check of the paths that a tool is given, made before its work starts.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "matrix/io/file.h"

namespace nnetkit {

/// What a tool does with the text of a flag or argument. A file may also be "-" or a command.
enum class Role { kText, kFileIn, kFileOut, kTableIn, kTableOut };

/// Refuses an output that cannot be opened, is an input, or shares its file with another output.
/// While it lives, the same holds for the files that an scp or a config names.
class PathCheck {
 public:
  /// `label` is the flag or argument that gave `text`. An output may replace a whole input of the
  /// same `subject`, if there is one, as MODEL-OUT may MODEL-IN.
  void Add(std::string_view label, const std::string &text, Role role,
           std::string_view subject = "");

 private:
  /// The same for every name of a file: its own identity or, until it exists, its folder's and its
  /// name there.
  using Place = std::pair<FileId, std::string>;

  struct Use {
    std::string label;
    std::string name;
    std::string subject;
    bool writes;
    Place place;
  };

  /// Nothing for a terminal or /dev/null, which any number of inputs and outputs may share.
  static std::optional<Place> Locate(const std::string &path);
  void AddInput(std::string_view label, const std::string &rxfilename, std::string_view subject);
  void AddOutput(std::string_view label, const std::string &wxfilename, Role role,
                 std::string_view subject);
  void Record(Use use);

  std::vector<Use> uses_;
  std::string reader_of_standard_input_;
  ReadClaim inputs_;
  WriteClaim outputs_;
};

}  // namespace nnetkit
