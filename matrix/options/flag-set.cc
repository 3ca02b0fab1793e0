#include "matrix/options/flag-set.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "matrix/error.h"
#include "matrix/io/file.h"
#include "matrix/io/input.h"
#include "matrix/io/specifier.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

template <class T>
void Assign(std::string_view text, T &value) {
  value = nnetkit::Parse<T>(text);
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) Fail("expected a finite number, got {}", Quoted(text));
  }
}

void Assign(std::string_view text, std::string &value) { value = text; }

void Assign(std::string_view text, Shard &value) {
  const std::vector<std::string_view> parts = Split(text, "/");
  if (parts.size() == 2) value = {Parse<int32>(parts[0]), Parse<int32>(parts[1])};
  if (parts.size() != 2 || value.index < 1 || value.index > value.count) {
    Fail("expected I/N with I from 1 to N, got {}", Quoted(text));
  }
}

template <class T>
std::string Show(const T &value) {
  return fmt::format("{}", value);
}

std::string Show(const Shard &value) { return fmt::format("{}/{}", value.index, value.count); }

/// "--name=value" or "--name". Underscores in a name stand for hyphens.
struct FlagText {
  explicit FlagText(std::string_view text) {
    const size_t equals = text.find('=');
    name = Trim(text.substr(0, equals).substr(2));
    std::ranges::replace(name, '_', '-');
    if (equals != std::string_view::npos) value = Trim(text.substr(equals + 1));
  }

  std::string name;
  std::optional<std::string_view> value;
};

/// A file of flags may have come with a downloaded model, so it may lead to no command: neither
/// in a name, nor in an scp that it names.
void RefuseCommands(const std::string &text) {
  const auto refuse_in = [](std::string_view name) {
    if (name.find('|') == std::string_view::npos) return;
    Fail("{} has a command, and a file of flags may run none; give this flag on the command line",
         Quoted(name));
  };
  refuse_in(text);
  if (!IsSpecifier(text)) return;
  const Specifier table = Specifier::ForWriting(text);
  if (!table.archive.empty()) return;
  const InputName script(table.script);
  if (!IdentifyFile(script.target)) Fail("cannot open {} as a regular file", table.script);
  ForEachLine(Input(table.script), refuse_in);
}

}  // namespace

void FlagSet::AddStandardFlags() {
  Flag("config", config_, Role::kFileIn,
       "A file of flags, one a line; the command line wins over it");
  Flag("verbose", verbosity_, "How much more to log");
  Flag("allow-pipes", allow_pipes_, "Run the commands in arguments and scp entries");
  for (const char *name : {"config", "verbose", "allow-pipes"}) flags_[name].standard = true;
}

template <class T>
void FlagSet::AddFlag(std::string_view name, T &value, std::string_view help) {
  flags_[std::string(name)] = {.set = [&value](std::string_view text) { Assign(text, value); },
                               .show = [&value] { return Show(value); },
                               .initial = Show(value),
                               .help = std::string(help),
                               .is_bool = std::is_same_v<T, bool>};
}

template <class T>
void FlagSet::Flag(std::string_view name, T &value, std::type_identity_t<T> least,
                   std::type_identity_t<T> most, std::string_view help) {
  AddFlag(name, value, help);
  flags_[std::string(name)].set = [&value, least, most](std::string_view text) {
    Assign(text, value);
    if (value < least) Fail("must be at least {}, got {}", least, value);
    if (value > most) Fail("must be at most {}, got {}", most, value);
  };
}

void FlagSet::Flag(std::string_view name, std::string &value, Role role, std::string_view help) {
  AddFlag(name, value, help);
  flags_[std::string(name)].role = role;
}

template void FlagSet::AddFlag(std::string_view, bool &, std::string_view);
template void FlagSet::AddFlag(std::string_view, int32 &, std::string_view);
template void FlagSet::AddFlag(std::string_view, int64 &, std::string_view);
template void FlagSet::AddFlag(std::string_view, float &, std::string_view);
template void FlagSet::AddFlag(std::string_view, double &, std::string_view);
template void FlagSet::AddFlag(std::string_view, Shard &, std::string_view);
template void FlagSet::Flag(std::string_view, int32 &, int32, int32, std::string_view);
template void FlagSet::Flag(std::string_view, int64 &, int64, int64, std::string_view);
template void FlagSet::Flag(std::string_view, float &, float, float, std::string_view);
template void FlagSet::Flag(std::string_view, double &, double, double, std::string_view);

void FlagSet::AddChoice(std::string_view name, const std::vector<std::string> &words,
                        std::string_view help, const std::function<std::string()> &show,
                        const std::function<void(size_t)> &choose) {
  const auto set = [words, choose](std::string_view text) {
    const auto found = std::ranges::find(words, Lowercase(text), Lowercase);
    if (found == words.end()) {
      Fail("expected {}, got {}{}", fmt::join(words, "|"), Quoted(text), DidYouMean(text, words));
    }
    choose(found - words.begin());
  };
  flags_[std::string(name)] = {set, show, show(),
                               fmt::format("{}: {}", help, fmt::join(words, "|"))};
}

void FlagSet::Ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) flags_[std::string(name)] = {};
}

void FlagSet::Set(std::string_view text) {
  const FlagText setting(text);
  const auto found = flags_.find(setting.name);
  if (found == flags_.end()) {
    Fail("unknown flag {}{}", Quoted("--" + setting.name),
         DidYouMean("--" + setting.name, flags_, [](auto &known) { return "--" + known.first; }));
  }
  FlagInfo &flag = found->second;
  flag.given = true;
  if (!flag.set) return;
  if (!setting.value && !flag.is_bool) Fail("--{0} needs a value, as in --{0}=VALUE", setting.name);
  InContext("--" + setting.name, [&] { flag.set(setting.value.value_or("true")); });
}

void FlagSet::SetFromFile(const std::string &path) {
  ForEachLine(Input(path), [&](std::string_view line) {
    line = Trim(line.substr(0, line.find('#')));
    if (line.empty()) return;
    if (!line.starts_with("--")) Fail("expected --name=value, got {}", Quoted(line));
    const FlagText setting(line);
    if (setting.name == "config") Fail("one file of flags cannot name another");
    // A shell would have removed the quotes.
    const std::string_view value = setting.value.value_or("");
    const bool quoted = value.size() >= 2 && value.front() == value.back() &&
                        (value.front() == '"' || value.front() == '\'');
    const bool allowed_pipes = allow_pipes_;
    Set(quoted ? fmt::format("--{}={}", setting.name, value.substr(1, value.size() - 2)) : line);
    allow_pipes_ = allow_pipes_ && allowed_pipes;  // A file can only forbid them.
    if (const FlagInfo &flag = flags_.at(setting.name); flag.role != Role::kText)
      InContext("--" + setting.name, [&] { RefuseCommands(flag.show()); });
  });
}

std::vector<std::string> FlagSet::SetFromWords(const std::vector<std::string> &words) {
  std::vector<std::string> arguments, settings;
  bool flags_ended = false;
  for (const std::string &word : words) {
    if (flags_ended || !word.starts_with("--")) {
      arguments.push_back(word);
    } else if (word == "--") {
      flags_ended = true;
    } else {
      Set(word);
      settings.push_back(word);
      if (!config_.empty()) config_files_.push_back(std::exchange(config_, ""));
    }
  }
  // The command line governs how the files are read, and then wins over what they say.
  const bool decides_pipes = flags_.contains("allow-pipes") && Given("allow-pipes");
  if (decides_pipes) AllowPipes(allow_pipes_);
  for (const std::string &path : config_files_) {
    SetFromFile(path);
    if (!decides_pipes && !allow_pipes_) AllowPipes(false);
  }
  for (const std::string &setting : settings) Set(setting);
  return arguments;
}

std::map<std::string, std::string> FlagSet::Values() const {
  std::map<std::string, std::string> values;
  for (const auto &[name, flag] : flags_) {
    if (flag.set && !flag.standard) values[name] = flag.show();
  }
  return values;
}

void RefuseUnless(bool can_act, std::string_view reason, const FlagSet &flags,
                  std::initializer_list<const char *> names) {
  for (const char *name : names) {
    if (!can_act && flags.Given(name)) Fail("--{} {}", name, reason);
  }
}

}  // namespace nnetkit
