#pragma once

// The command line of a tool:
//
//   void NnetScale(CommandLine &command) {
//     float scale = 1;
//     command.Describe("Scales a model's parameters.", "--scale=0.5 in.raw out.raw");
//     command.Flag("scale", scale, "The factor");
//     const auto [in, out] = command.Parse("MODEL-IN", "MODEL-OUT");

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bin/paths.h"
#include "matrix/io/table.h"

namespace nnetkit {

/// Thrown by Parse once it has answered --help or --version.
struct NothingToDo {};

class CommandLine {
 public:
  CommandLine(std::string tool, std::vector<std::string> words);

  /// `example` is what follows the tool's name.
  void Describe(std::string_view summary, std::string_view example);

  /// T is bool, int32, int64, float, double or Shard. Its value now is the default.
  template <class T>
  void Flag(std::string_view name, T &value, std::string_view help) {
    static_assert(!std::is_same_v<T, std::string>, "a flag of text needs a Role");
    AddFlag(name, value, help);
  }

  /// Text, with what the tool does with it, so that Parse can check every path.
  void Flag(std::string_view name, std::string &value, Role role, std::string_view help);

  /// A number that must lie in [least, most], if it is given.
  template <class T>
  void Flag(std::string_view name, T &value, std::type_identity_t<T> least,
            std::type_identity_t<T> most, std::string_view help);

  /// One of a few words, each of which stands for a value.
  template <class T>
  void Choice(std::string_view name, T &value,
              const std::vector<std::pair<std::string, T>> &choices, std::string_view help) {
    std::vector<std::string> words;
    std::string initial;
    for (const auto &[word, meaning] : choices) {
      words.push_back(word);
      if (meaning == value && initial.empty()) initial = word;
    }
    AddChoice(name, words, initial, help,
              [&value, choices](size_t i) { value = choices[i].second; });
  }

  /// Kaldi's flags that are accepted with any value and have no effect.
  void Ignore(std::initializer_list<std::string_view> names);

  /// Sets the flags, checks all paths (see PathCheck), and returns one argument for each name. The
  /// names also say what is wanted:
  ///   [NAME]          may be left out, and is then empty
  ///   ...RSPECIFIER   an input table
  ///   ...WSPECIFIER   an output table
  ///   X-OUT, OUT.x    an output, which may replace the file X-IN
  ///   any other       an input
  /// The last two take a file or a table, but a name with MODEL or CONFIG in it takes only a file.
  template <class... Names>
  std::array<std::string, sizeof...(Names)> Parse(const Names &...names) {
    std::array<std::string, sizeof...(Names)> arguments;
    std::ranges::move(ParseList({names...}), arguments.begin());
    return arguments;
  }

  /// As Parse, but one name may end in "..." and take one argument or more.
  std::vector<std::string> ParseList(const std::vector<std::string_view> &names);

  /// After Parse: checks a path that the tool has made up itself, with all the others.
  void CheckPath(std::string_view label, const std::string &path, Role role) {
    paths_.Add(label, path, role);
  }

  /// After Parse: whether the user set this flag.
  bool Given(const std::string &name) const { return flags_.at(name).given; }
  int32 Verbosity() const { return verbosity_; }
  const std::string &Tool() const { return tool_; }
  const std::vector<std::string> &Words() const { return words_; }

 private:
  struct FlagInfo {
    std::function<void(std::string_view)> set;  ///< Empty for a flag that has no effect.
    std::string initial;
    std::string help;
    bool is_bool = false;
    bool standard = false;
    bool given = false;
    Role role = Role::kText;
    const std::string *text = nullptr;
  };

  template <class T>
  void AddFlag(std::string_view name, T &value, std::string_view help);
  void AddChoice(std::string_view name, const std::vector<std::string> &words,
                 const std::string &initial, std::string_view help,
                 const std::function<void(size_t)> &choose);
  void SetFlag(std::string_view text);
  void ReadConfig(const std::string &path);
  std::vector<std::string> SetFlags();
  void CheckArgument(std::string_view name, const std::string &argument,
                     const std::vector<std::string_view> &all_names);
  std::string Help(std::string_view usage) const;

  std::string tool_;
  std::vector<std::string> words_;
  std::string summary_;
  std::string example_;
  std::map<std::string, FlagInfo> flags_;
  PathCheck paths_;
  std::string config_;
  int32 verbosity_ = 0;
  bool print_args_ = false;
  bool allow_pipes_ = true;
};

std::string_view Version();

/// Writes a result to standard output, and throws if that fails.
void Print(std::string_view text);

/// Runs `work`. Any error becomes one line on standard error, and the status 1.
int ExitStatus(std::string_view name, const std::function<void()> &work);

/// The body of a tool's `main`.
int RunTool(std::string_view name, void (*tool)(CommandLine &), int argc, char **argv);

}  // namespace nnetkit
