#pragma once

// The one check of the paths that a tool is given, made before its work starts.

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
  struct Use {
    std::string label;
    std::string name;
    bool in_place;
    bool writes;
    FilePlace place;
  };

  void AddInput(std::string_view label, const std::string &rxfilename, bool in_place);
  void AddOutput(std::string_view label, const std::string &wxfilename, bool in_place);
  void Record(Use use);

  std::vector<Use> uses_;
  std::string reader_of_standard_input_;
  FileClaim claim_;
};

}  // namespace nnetkit
