#pragma once

// Named options. A struct of options is registered once, and can then be set from a tool's command
// line, from a file such as mfcc.conf, or from C and Python:
//
//   void Register(FlagSet &flags) { flags.Flag("scale", scale, "The factor"); }

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "matrix/io/table.h"

namespace nnetkit {

/// What a program does with the text of a flag or argument. A file may also be "-" or a command.
enum class Role { kText, kFileIn, kFileOut, kTableIn, kTableOut, kFileOrTableIn, kFileOrTableOut };

/// Refers to the variables that are registered with it, so they must outlive its use.
class FlagSet {
 public:
  FlagSet() = default;
  FlagSet(const FlagSet &) = delete;
  FlagSet &operator=(const FlagSet &) = delete;

  /// T is bool, int32, int64, float, double or Shard. The variable's value now is the default.
  template <class T>
  void Flag(std::string_view name, T &value, std::string_view help) {
    static_assert(!std::is_same_v<T, std::string>, "a flag of text needs a Role");
    AddFlag(name, value, help);
  }

  /// Text, with its role, so that a tool can check every path before it starts.
  void Flag(std::string_view name, std::string &value, Role role, std::string_view help);

  /// A number that must lie in [least, most], if it is given.
  template <class T>
  void Flag(std::string_view name, T &value, std::type_identity_t<T> least,
            std::type_identity_t<T> most, std::string_view help);

  /// One of a few words, each of which stands for a value.
  template <class T>
  void Choice(std::string_view name, T &value,
              const std::vector<std::pair<std::string, T>> &choices, std::string_view help) {
    std::vector<std::string> words(choices.size());
    for (size_t i = 0; i < words.size(); ++i) words[i] = choices[i].first;
    const auto show = [&value, choices] {
      for (const auto &[word, meaning] : choices) {
        if (meaning == value) return word;
      }
      return std::string();
    };
    AddChoice(name, words, help, show, [&value, choices](size_t i) { value = choices[i].second; });
  }

  /// Kaldi's flags that are accepted with any value and have no effect.
  void Ignore(std::initializer_list<std::string_view> names);

  /// Adds --config, --verbose and --allow-pipes, which every tool and every call from C takes.
  void AddStandardFlags();

  /// Sets one flag from "--name=value", or from "--name" if it is a bool.
  void Set(std::string_view setting);
  /// Sets the flags in a file, which has one on each line, and comments after '#'. The file
  /// can neither run a command nor allow any.
  void SetFromFile(const std::string &path);
  /// Sets the flags among `words`, which win over those in any --config file. Returns the other
  /// words.
  std::vector<std::string> SetFromWords(const std::vector<std::string> &words);

  /// Whether the user set this flag.
  bool Given(const std::string &name) const { return flags_.at(name).given; }
  bool PipesAllowed() const { return allow_pipes_; }
  int32 Verbosity() const { return verbosity_; }
  /// The name and present value of each flag that has an effect, but for the standard flags.
  std::map<std::string, std::string> Values() const;

 protected:
  struct FlagInfo {
    std::function<void(std::string_view)> set;  ///< Empty for a flag that has no effect.
    std::function<std::string()> show;
    std::string initial;
    std::string help;
    bool is_bool = false;
    bool standard = false;
    bool given = false;
    Role role = Role::kText;
  };

  std::map<std::string, FlagInfo> flags_;
  std::vector<std::string> config_files_;

 private:
  template <class T>
  void AddFlag(std::string_view name, T &value, std::string_view help);
  void AddChoice(std::string_view name, const std::vector<std::string> &words,
                 std::string_view help, const std::function<std::string()> &show,
                 const std::function<void(size_t)> &choose);

  std::string config_;
  int32 verbosity_ = 0;
  bool allow_pipes_ = true;
};

/// Throws "--NAME reason" if one of the named flags is given though it cannot act.
void RefuseUnless(bool can_act, std::string_view reason, const FlagSet &flags,
                  std::initializer_list<const char *> names);

}  // namespace nnetkit
