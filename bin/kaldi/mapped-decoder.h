#pragma once

// Kaldi's "-mapped" programs search a graph with log-likelihoods from a table. Here one runs as a
// child, and reads that table from a pipe while we compute it.

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "bin/compute-table.h"

namespace nnetkit {

class MappedDecoder {
 public:
  /// Registers the flags of the network's computation.
  MappedDecoder(CommandLine &command, std::string program);

  // The program's own flags, which go on to it if they are given.

  void PassValues(std::initializer_list<std::string_view> names, Role role = Role::kText);
  void PassSwitches(std::initializer_list<std::string_view> names, bool usual);

  /// `arguments` are the model, the graphs, the features, and the program's outputs. Throws if
  /// either side fails.
  void Run(const std::vector<std::string> &arguments, bool pass_num_threads = false);

 private:
  struct Passed {
    std::string name;
    std::optional<std::string> value;  ///< Nothing for a switch.
    bool on = false;
  };

  std::string Help() const;
  std::vector<std::string> GivenFlags() const;

  CommandLine &command_;
  std::string program_;
  TableTool tool_;
  BaseFloat acoustic_scale_ = 0.1f;
  std::deque<Passed> passed_;  ///< A deque, since the command line holds pointers into it.
};

}  // namespace nnetkit
