#pragma once

// The command line of a tool: its flags, its arguments and its --help.
//
//   void NnetScale(CommandLine &command) {
//     float scale = 1;
//     command.Describe("Scales a model's parameters.", "--scale=0.5 in.raw out.raw");
//     command.Flag("scale", scale, "The factor");
//     const auto [in, out] = command.Parse(Rewritten(FileIn("MODEL-IN")), FileOut("MODEL-OUT"));

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "bin/paths.h"
#include "matrix/options/flag-set.h"

namespace nnetkit {

/// Thrown by Parse once it has answered --help or --version.
struct NothingToDo {};

/// A positional argument. As in a usage line, [NAME] may be left out, and is then empty, and
/// NAME... takes one word or more.
struct Argument {
  std::string_view name;
  Role role = Role::kText;
  bool rewritten = false;
};

constexpr Argument FileIn(std::string_view name) { return {name, Role::kFileIn}; }
constexpr Argument FileOut(std::string_view name) { return {name, Role::kFileOut}; }
constexpr Argument TableIn(std::string_view name) { return {name, Role::kTableIn}; }
constexpr Argument TableOut(std::string_view name) { return {name, Role::kTableOut}; }
constexpr Argument FileOrTableIn(std::string_view name) { return {name, Role::kFileOrTableIn}; }
constexpr Argument FileOrTableOut(std::string_view name) { return {name, Role::kFileOrTableOut}; }
/// An input file that the tool's output file may replace.
constexpr Argument Rewritten(Argument input) { return {input.name, input.role, true}; }

class CommandLine : public FlagSet {
 public:
  CommandLine(std::string tool, std::vector<std::string> words);

  /// `example` is what follows the tool's name.
  void Describe(std::string_view summary, std::string_view example);

  /// Replaces the default of a flag, if the tool comes to have that flag.
  void Preset(const std::string &name, const std::string &value) { presets_[name] = value; }

  /// Sets the flags, checks all paths (see PathCheck), and returns the text of each Argument.
  template <class... Arguments>
  std::array<std::string, sizeof...(Arguments)> Parse(const Arguments &...wanted) {
    std::array<std::string, sizeof...(Arguments)> texts;
    std::ranges::move(ParseList({wanted...}), texts.begin());
    return texts;
  }

  /// As Parse, but one argument may take several words.
  std::vector<std::string> ParseList(const std::vector<Argument> &wanted);

  /// After Parse: checks a path that the tool has made up itself, with all the others.
  void CheckPath(std::string_view label, const std::string &path, Role role) {
    paths_.Add(label, path, role);
  }

  const std::string &Tool() const { return tool_; }
  const std::vector<std::string> &Words() const { return words_; }

 private:
  void CheckArgument(const Argument &wanted, const std::string &text);
  std::string Help(std::string_view usage) const;

  std::string tool_;
  std::vector<std::string> words_;
  std::string summary_;
  std::string example_;
  std::map<std::string, std::string> presets_;
  PathCheck paths_;
  bool print_args_ = false;
};

std::string_view Version();

/// Writes a result to standard output, and throws if that fails.
void Print(std::string_view text);

/// Runs `work`. Any error becomes one line on standard error, and the status 1.
int ExitStatus(std::string_view name, const std::function<void()> &work);

/// The body of a tool's `main`.
int RunTool(std::string_view name, const std::function<void(CommandLine &)> &tool, int argc,
            char **argv);

}  // namespace nnetkit
