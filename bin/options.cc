#include "bin/options.h"

#include <cctype>
#include <cmath>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/io/specifier.h"
#include "matrix/log.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <class Words>
std::string Join(const Words &words, std::string_view separator) {
  std::string joined;
  for (const auto &word : words) joined.append(joined.empty() ? "" : separator).append(word);
  return joined;
}

std::string ShellQuoted(const std::string &word) {
  const auto plain = [](char c) {
    return std::isalnum(static_cast<uint8>(c)) || Contains("-_=+,.:/@%", {&c, 1});
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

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

/// For each argument, the number of the name that it goes with. Nothing if the count is wrong.
std::optional<std::vector<size_t>> MatchArguments(const std::vector<std::string_view> &names,
                                                  int64 count) {
  const auto is_optional = [](std::string_view name) { return name.starts_with('['); };
  int64 spare = count - (std::ssize(names) - std::ranges::count_if(names, is_optional));
  std::vector<size_t> owners;
  for (size_t i = 0; i < names.size() && spare >= 0; ++i) {
    const int64 least = is_optional(names[i]) ? 0 : 1;
    const int64 extra = Contains(names[i], "...") ? spare : std::min(spare, 1 - least);
    owners.insert(owners.end(), least + extra, i);
    spare -= extra;
  }
  return spare == 0 ? std::optional(owners) : std::nullopt;
}

std::vector<std::string_view> WordsOfName(std::string_view name) {
  std::vector<std::string_view> words = Split(name, "[]-.");
  std::erase(words, "");
  return words;
}

bool IsOutputName(std::string_view name) {
  return std::ranges::count(WordsOfName(name), "OUT") > 0;
}

/// MODEL, for MODEL-OUT, [MODEL-IN] and RAW-MODEL alike.
std::string_view SubjectOf(std::string_view name) {
  std::vector<std::string_view> words = WordsOfName(name);
  std::erase_if(words, [](std::string_view word) { return word == "IN" || word == "OUT"; });
  return words.empty() ? "" : words.back();
}

}  // namespace

CommandLine::CommandLine(std::string tool, std::vector<std::string> words)
    : tool_(std::move(tool)), words_(std::move(words)) {
  Flag("config", config_, Role::kFileIn,
       "A file of flags, one a line; the command line wins over it");
  Flag("verbose", verbosity_, "How much more to log");
  Flag("print-args", print_args_, "Log the command line");
  Flag("allow-pipes", allow_pipes_, "Run the commands in arguments and scp entries");
  for (auto &[name, flag] : flags_) flag.standard = true;
}

void CommandLine::Describe(std::string_view summary, std::string_view example) {
  summary_ = summary;
  example_ = example;
}

template <class T>
void CommandLine::AddFlag(std::string_view name, T &value, std::string_view help) {
  flags_[std::string(name)] = {.set = [&value](std::string_view text) { Assign(text, value); },
                               .initial = Show(value),
                               .help = std::string(help),
                               .is_bool = std::is_same_v<T, bool>};
}

template <class T>
void CommandLine::Flag(std::string_view name, T &value, std::type_identity_t<T> least,
                       std::type_identity_t<T> most, std::string_view help) {
  AddFlag(name, value, help);
  flags_[std::string(name)].set = [&value, least, most](std::string_view text) {
    Assign(text, value);
    if (value < least) Fail("must be at least {}, got {}", least, value);
    if (value > most) Fail("must be at most {}, got {}", most, value);
  };
}

void CommandLine::Flag(std::string_view name, std::string &value, Role role,
                       std::string_view help) {
  AddFlag(name, value, help);
  flags_[std::string(name)].role = role;
  flags_[std::string(name)].text = &value;
}

template void CommandLine::AddFlag(std::string_view, bool &, std::string_view);
template void CommandLine::AddFlag(std::string_view, int32 &, std::string_view);
template void CommandLine::AddFlag(std::string_view, int64 &, std::string_view);
template void CommandLine::AddFlag(std::string_view, float &, std::string_view);
template void CommandLine::AddFlag(std::string_view, double &, std::string_view);
template void CommandLine::AddFlag(std::string_view, Shard &, std::string_view);
template void CommandLine::Flag(std::string_view, int32 &, int32, int32, std::string_view);
template void CommandLine::Flag(std::string_view, int64 &, int64, int64, std::string_view);
template void CommandLine::Flag(std::string_view, float &, float, float, std::string_view);
template void CommandLine::Flag(std::string_view, double &, double, double, std::string_view);

void CommandLine::AddChoice(std::string_view name, const std::vector<std::string> &words,
                            const std::string &initial, std::string_view help,
                            const std::function<void(size_t)> &choose) {
  const auto set = [words, choose](std::string_view text) {
    const auto found = std::ranges::find(words, Lowercase(text), Lowercase);
    if (found == words.end()) {
      Fail("expected {}, got {}{}", Join(words, "|"), Quoted(text), DidYouMean(text, words));
    }
    choose(found - words.begin());
  };
  flags_[std::string(name)] = {set, initial, fmt::format("{}: {}", help, Join(words, "|"))};
}

void CommandLine::Ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) flags_[std::string(name)] = {};
}

void CommandLine::SetFlag(std::string_view text) {
  const FlagText setting(text);
  const auto found = flags_.find(setting.name);
  if (found == flags_.end()) {
    std::vector<std::string> known = {"--help", "--version"};
    for (const auto &[name, flag] : flags_) known.push_back("--" + name);
    Fail("unknown flag {}{}", Quoted("--" + setting.name), DidYouMean("--" + setting.name, known));
  }
  FlagInfo &flag = found->second;
  flag.given = true;
  if (!flag.set) return;
  if (!setting.value && !flag.is_bool) Fail("--{0} needs a value, as in --{0}=VALUE", setting.name);
  InContext("--" + setting.name, [&] { flag.set(setting.value.value_or("true")); });
}

void CommandLine::ReadConfig(const std::string &path) {
  paths_.Add("--config", path, Role::kFileIn);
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
    SetFlag(quoted ? fmt::format("--{}={}", setting.name, value.substr(1, value.size() - 2))
                   : line);
  });
}

std::vector<std::string> CommandLine::SetFlags() {
  std::vector<std::string> arguments, settings, configs;
  bool flags_ended = false;
  for (const std::string &word : words_) {
    if (flags_ended || !word.starts_with("--")) {
      arguments.push_back(word);
    } else if (word == "--") {
      flags_ended = true;
    } else {
      SetFlag(word);
      settings.push_back(word);
      if (!config_.empty()) configs.push_back(std::exchange(config_, ""));
    }
  }
  // The command line governs how the files are read, and then wins over what they say.
  if (Given("allow-pipes")) AllowPipes(allow_pipes_);
  for (const std::string &path : configs) ReadConfig(path);
  for (const std::string &setting : settings) SetFlag(setting);
  if (Given("allow-pipes")) AllowPipes(allow_pipes_);
  return arguments;
}

void CommandLine::CheckArgument(std::string_view name, const std::string &argument,
                                const std::vector<std::string_view> &all_names) {
  if (Contains(name, "RSPECIFIER")) return paths_.Add(name, argument, Role::kTableIn);
  if (Contains(name, "WSPECIFIER")) return paths_.Add(name, argument, Role::kTableOut);
  const bool writes = IsOutputName(name);
  if (IsSpecifier(argument)) {
    if (Contains(name, "MODEL") || Contains(name, "CONFIG")) {
      Fail("{}: expected a file, got the table {}; are the arguments in order?", name,
           Quoted(argument));
    }
    return paths_.Add(name, argument, writes ? Role::kTableOut : Role::kTableIn);
  }
  const std::string_view subject = SubjectOf(name);
  const bool rewritten = std::ranges::any_of(all_names, [&](std::string_view other) {
    return IsOutputName(other) && !Contains(other, "SPECIFIER") && SubjectOf(other) == subject;
  });
  paths_.Add(name, argument, writes ? Role::kFileOut : Role::kFileIn, rewritten ? subject : "");
}

std::vector<std::string> CommandLine::ParseList(const std::vector<std::string_view> &names) {
  const std::string usage = fmt::format("{} [options] {}", tool_, Join(names, " "));
  for (const std::string &word : words_) {
    if (word == "--") break;
    if (word != "--help" && word != "-h" && word != "--version") continue;
    Print(word == "--version" ? fmt::format("{} (nnetkit) {}\n", tool_, Version()) : Help(usage));
    throw NothingToDo();
  }

  const std::vector<std::string> given = SetFlags();
  if (print_args_) {
    std::vector<std::string> quoted = {tool_};
    for (const std::string &word : words_) quoted.push_back(ShellQuoted(word));
    Log("{}", Join(quoted, " "));
  }
  const auto owners = MatchArguments(names, std::ssize(given));
  if (!owners) {
    Fail("got {} argument{}; usage: {} (see --help)", given.size(), given.size() == 1 ? "" : "s",
         usage);
  }
  std::vector<std::string> arguments;
  for (size_t i = 0, next = 0; i < names.size(); ++i) {
    if (next == given.size() || (*owners)[next] != i) arguments.emplace_back();
    for (; next < given.size() && (*owners)[next] == i; ++next) {
      CheckArgument(names[i], given[next], names);
      arguments.push_back(given[next]);
    }
  }
  for (const auto &[name, flag] : flags_) {
    if (flag.text != nullptr && !flag.text->empty()) paths_.Add("--" + name, *flag.text, flag.role);
  }
  return arguments;
}

std::string CommandLine::Help(std::string_view usage) const {
  std::string own, standard;
  std::vector<std::string> ignored;
  for (const auto &[name, flag] : flags_) {
    if (!flag.set) {
      ignored.push_back("--" + name);
      continue;
    }
    const std::string setting = fmt::format("--{}={}", name, flag.initial);
    (flag.standard ? standard : own) += fmt::format("  {:<34} {}\n", setting, flag.help);
  }
  std::string help =
      fmt::format("{}\n\nUsage:   {}\nExample: {} {}\n", summary_, usage, tool_, example_);
  if (!own.empty()) help += "\nOptions, with their defaults:\n" + own;
  help += "\nIn every tool:\n" + standard + "  --help, --version\n";
  if (!ignored.empty()) {
    help += "\nAccepted for Kaldi's sake, with no effect:\n  " + Join(ignored, "\n  ") + "\n";
  }
  return help;
}

std::string_view Version() { return NNETKIT_VERSION; }

}  // namespace nnetkit
