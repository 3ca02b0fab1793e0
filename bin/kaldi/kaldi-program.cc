#include "bin/kaldi/kaldi-program.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "matrix/error.h"
#include "matrix/io/input.h"
#include "matrix/io/output.h"
#include "matrix/io/replacement.h"
#include "matrix/io/specifier.h"
#include "matrix/text.h"

namespace nnetkit {
namespace {

/// The program gets its files from this descriptor on, so its standard streams stay the user's.
constexpr int kFirstDescriptor = 100;
constexpr size_t kRelayBytes = 1 << 16;

std::string PathOf(int64 descriptor) { return fmt::format("/dev/fd/{}", descriptor); }

std::shared_ptr<File> NewMemoryFile() {
  return std::make_shared<File>(memfd_create("nnetkit", MFD_CLOEXEC), "a file in memory");
}

bool ReaderHasGone(const File &pipe) {
  pollfd state = {.fd = pipe.Descriptor()};
  return poll(&state, 1, 0) == 1;
}

bool NeedsOurWriter(std::string_view wxfilename) {
  return wxfilename.starts_with('|') || wxfilename.ends_with(".gz");
}

/// With scp alone, the program writes to each file that the script lists.
void CheckListedOutputs(const std::string &script) {
  if (!IdentifyFile(script)) Fail("a decoder's output scp must be a file, and {} is none", script);
  ForEachLine(Input(script), [](std::string_view line) {
    if (line.find('|') != std::string_view::npos || line.ends_with(".gz"))
      Fail("a decoder's output scp may list only plain files; write an archive");
  });
}

}  // namespace

std::string KaldiProgram::Give(const File &file) {
  // The copy lies above the program's numbers, so that taking one of them overwrites no other file.
  given_.emplace_back(fcntl(file.Descriptor(), F_DUPFD_CLOEXEC, 2 * kFirstDescriptor), name_);
  return PathOf(kFirstDescriptor + std::ssize(given_) - 1);
}

std::string KaldiProgram::FromBytes(std::string_view bytes) {
  const std::shared_ptr<File> file = NewMemoryFile();
  file->Write(bytes);
  return Give(*file);
}

std::string KaldiProgram::FromWriter(std::function<void(const Sink &)> write, int32 capacity) {
  auto [theirs, ours] = NewPipe(name_);
  fcntl(ours.Descriptor(), F_SETPIPE_SZ, capacity);
  relays_.emplace_back([pipe = std::make_shared<File>(std::move(ours)), write = std::move(write)] {
    struct ReaderGone {};
    try {
      write([&](std::string_view bytes) {
        try {
          pipe->Write(bytes);
        } catch (const Error &) {
          if (ReaderHasGone(*pipe)) throw ReaderGone();
          throw;
        }
      });
    } catch (const ReaderGone &) {
      // The program's status says whether it failed, or had all that it wanted.
    }
  });
  return Give(theirs);
}

std::string KaldiProgram::FromFile(const std::string &rxfilename) {
  const auto input = std::make_shared<Input>(rxfilename);
  // Some of OpenFst's types can be read only from a file.
  if (const InputName name(rxfilename);
      input->IsPlainFile() && name.kind == InputName::kFile && name.offset == 0)
    return Give(File(open(name.target.c_str(), O_RDONLY | O_CLOEXEC), name.target));
  return FromWriter([input](const Sink &sink) {
    for (std::string bytes(kRelayBytes, '\0'); input->Peek() >= 0; sink(bytes)) {
      bytes.resize(input->Lookahead(kRelayBytes).size());
      input->Read(bytes.data(), bytes.size());
    }
    input->Close();
  });
}

std::string KaldiProgram::ToFile(const std::string &wxfilename, bool in_place) {
  if (NeedsOurWriter(wxfilename)) {
    const auto output =
        std::make_shared<Output>(wxfilename, in_place ? Output::kInPlace : Output::kAtomic);
    auto [ours, theirs] = NewPipe(name_);
    relays_.emplace_back([pipe = std::make_shared<File>(std::move(ours)), output] {
      std::string bytes(kRelayBytes, '\0');
      while (const size_t size = pipe->ReadSome(bytes.data(), bytes.size())) {
        output->Write({bytes.data(), size});
        output->Flush();
      }
    });
    completions_.emplace_back([output] { output->Close(); });
    return Give(theirs);
  }
  const std::string path = PathOfFileUrl(wxfilename).value_or(wxfilename);
  if (path == "-" || NamesDescriptor(path)) return path;
  RefuseClaimed(path);
  std::error_code absent;
  if (in_place || (std::filesystem::exists(path, absent) && !IdentifyFile(path))) return path;
  const auto replacement = std::make_shared<Replacement>(path);
  const auto file = std::make_shared<File>(replacement->Open());
  completions_.emplace_back([replacement, file] { replacement->Commit(*file); });
  return Give(*file);
}

std::string KaldiProgram::ToTable(const std::string &wspecifier) {
  if (wspecifier.empty()) return "";
  const Specifier table = Specifier::ForWriting(wspecifier);
  if (table.archive.empty()) {
    CheckListedOutputs(table.script);
    return wspecifier;
  }
  const std::string options =
      fmt::format("ark{}{}", table.text ? ",t" : "", table.flush ? ",f" : "");
  if (table.script.empty()) return options + ":" + ToFile(table.archive, table.flush);

  // The program's index names the archive as it knows it, so each line is rewritten.
  if (NeedsOurWriter(table.archive))
    Fail("a decoder cannot index {}, which is gzipped", table.archive);
  const std::string archive = ToFile(table.archive, table.flush);
  const std::shared_ptr<File> index = NewMemoryFile();
  const auto script = std::make_shared<Output>(table.script);
  completions_.emplace_back([index, script, archive = table.archive] {
    ForEachLine(Input(PathOf(index->Descriptor())), [&](std::string_view line) {
      script->Write(
          fmt::format("{} {}{}\n", Words(line)[0], archive, line.substr(line.rfind(':'))));
    });
    script->Close();
  });
  return fmt::format("{},scp:{},{}", options, archive, Give(*index));
}

void KaldiProgram::Run(std::vector<std::string> arguments, std::string_view crash_hint) {
  std::vector<std::pair<int, int>> descriptors;
  for (int number = kFirstDescriptor; const File &file : given_)
    descriptors.emplace_back(file.Descriptor(), number++);
  arguments.insert(arguments.begin(), name_);
  const pid_t child = Spawn(std::move(arguments), descriptors);
  if (child == 0 && errno == ENOENT)
    Fail("Kaldi's {} does the search, and it is not on PATH", name_);
  if (child == 0) FailSystem("cannot start", name_);
  given_.clear();
  std::vector<std::future<void>> running;
  for (std::function<void()> &relay : relays_) {
    running.push_back(std::async(std::launch::async, [&relay, child] {
      const std::function<void()> own = std::exchange(relay, nullptr);  // Its pipe closes with it.
      try {
        own();
      } catch (...) {
        kill(child, SIGTERM);
        throw;
      }
    }));
  }
  // The program is reaped last, so that its number is still its own if a relay stops it.
  for (const std::future<void> &relay : running) relay.wait();
  int status = 0;
  if (waitpid(child, &status, 0) < 0) FailSystem("cannot wait for", name_);
  for (std::future<void> &relay : running) relay.get();
  if (WIFSIGNALED(status)) {
    const int signal = WTERMSIG(status);
    const bool crashed = signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT;
    Fail("{} was killed by signal {}{}", name_, signal, crashed ? crash_hint : "");
  }
  if (WEXITSTATUS(status) != 0) Fail("{} failed with status {}", name_, WEXITSTATUS(status));
  for (const std::function<void()> &complete : completions_) complete();
}

}  // namespace nnetkit
