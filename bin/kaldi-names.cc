#include "bin/kaldi-names.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "matrix/error.h"
#include "matrix/text.h"

namespace nnetkit {

namespace fs = std::filesystem;

fs::path ProgramFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

fs::path KaldiNamesFolder() { return ProgramFolder().parent_path() / "libexec" / "nnetkit"; }

void HandOverToKaldi(const CommandLine &command, std::string_view what) {
  std::vector<std::string> words = command.Words();
  const std::string_view tool = command.Tool();
  words.insert(words.begin(), fmt::format("{}{}", kKaldiPrefix, tool.substr(tool.find('-') + 1)));
  std::vector<char *> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string &word) { return word.data(); });

  std::signal(SIGPIPE, SIG_DFL);
  const char *path = std::getenv("PATH");
  for (const fs::path folder : Split(path == nullptr ? "" : path, ":")) {
    // Such a folder is ours, or another nnetkit's, which would hand the work back.
    std::error_code absent;
    if (fs::canonical(folder, absent).string().ends_with("/libexec/nnetkit")) continue;
    execv((folder / words[0]).c_str(), argv.data());
  }
  Fail("for {} it takes Kaldi's own {}, which is not on PATH", what, words[0]);
}

}  // namespace nnetkit
