#pragma once

// The one check of the paths that a tool is given, made before its work starts.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "matrix/io/file.h"
#include "matrix/options/flag-set.h"

namespace nnetkit {

/// Refuses an output that cannot be opened, is an input, or shares its file with another output.
/// While it lives, the same holds for the files that an scp or a config names.
class PathCheck {
 public:
  /// `label` is the flag or argument that gave `text`. An output file may replace a whole input
  /// file if both are `in_place`, as MODEL-OUT and MODEL-IN are.
  void Add(std::string_view label, const std::string &text, Role role, bool in_place = false);

 private:
  /// What all names of one file have in common: its own identity or, until it exists, its folder's
  /// and its name there.
  using Place = std::pair<FileId, std::string>;

  struct Use {
    std::string label;
    std::string name;
    bool in_place;
    bool writes;
    Place place;
  };

  /// Nothing for a terminal or /dev/null, which any number of inputs and outputs may share.
  static std::optional<Place> Locate(const std::string &path);
  void AddInput(std::string_view label, const std::string &rxfilename, bool in_place);
  void AddOutput(std::string_view label, const std::string &wxfilename, bool in_place);
  void Record(Use use);

  std::vector<Use> uses_;
  std::string reader_of_standard_input_;
  ReadClaim inputs_;
  WriteClaim outputs_;
};

}  // namespace nnetkit
