#include "bin/command-line.h"

#include <fmt/ranges.h>

#include <cctype>

#include "matrix/error.h"
#include "matrix/io/specifier.h"
#include "matrix/log.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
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

}  // namespace

CommandLine::CommandLine(std::string tool, std::vector<std::string> words)
    : tool_(std::move(tool)), words_(std::move(words)) {
  AddStandardFlags();
  Flag("print-args", print_args_, "Log the command line");
  flags_["print-args"].standard = true;
}

void CommandLine::Describe(std::string_view summary, std::string_view example) {
  summary_ = summary;
  example_ = example;
}

void CommandLine::CheckArgument(const Argument &wanted, const std::string &text) {
  using enum Role;
  if (text.empty() && wanted.name.starts_with('[')) return;
  const bool table = IsSpecifier(text);
  Role role = wanted.role;
  if (role == kFileOrTableIn) role = table ? kTableIn : kFileIn;
  if (role == kFileOrTableOut) role = table ? kTableOut : kFileOut;
  if (table && (role == kFileIn || role == kFileOut)) {
    Fail("{}: expected a file, got the table {}; are the arguments in order?", wanted.name,
         Quoted(text));
  }
  paths_.Add(wanted.name, text, role, /*in_place=*/wanted.rewritten || role == kFileOut);
}

std::vector<std::string> CommandLine::ParseList(const std::vector<Argument> &wanted) {
  std::vector<std::string_view> names(wanted.size());
  std::ranges::transform(wanted, names.begin(), &Argument::name);
  for (auto &[name, flag] : flags_) {
    if (flag.set && presets_.contains(name)) flag.set(flag.initial = presets_[name]);
  }
  const std::string usage = fmt::format("{} [options] {}", tool_, fmt::join(names, " "));
  for (const std::string &word : words_) {
    if (word == "--") break;
    if (word != "--help" && word != "-h" && word != "--version") continue;
    Print(word == "--version" ? fmt::format("{} (nnetkit) {}\n", tool_, Version()) : Help(usage));
    throw NothingToDo();
  }

  const std::vector<std::string> given = SetFromWords(words_);
  for (const std::string &path : config_files_) paths_.Add("--config", path, Role::kFileIn);
  if (print_args_) {
    std::vector<std::string> quoted = {tool_};
    for (const std::string &word : words_) quoted.push_back(ShellQuoted(word));
    Log("{}", fmt::join(quoted, " "));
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
      CheckArgument(wanted[i], given[next]);
      arguments.push_back(given[next]);
    }
  }
  for (const auto &[name, flag] : flags_) {
    if (flag.role == Role::kText || flag.show().empty()) continue;
    paths_.Add("--" + name, flag.show(), flag.role);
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
    help += fmt::format("\nAccepted for Kaldi's sake, with no effect:\n  {}\n",
                        fmt::join(ignored, "\n  "));
  }
  return help;
}

std::string_view Version() { return NNETKIT_VERSION; }

}  // namespace nnetkit
