// What every tool's process needs: its standard streams, its signals and its exit status.

#include <cblas.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <new>

#include "bin/command-line.h"
#include "matrix/error.h"
#include "matrix/io/output.h"
#include "matrix/io/replacement.h"

// Only threaded builds of OpenBLAS have it.
extern "C" [[gnu::weak]] int blas_thread_shutdown_();

namespace nnetkit {
namespace {

/// Fills each closed standard stream, lest the next file that is opened take its place. Messages
/// are then dropped, while reading the input or writing the output still fails.
void FillClosedStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) >= 0) continue;
    stream == STDERR_FILENO ? open("/dev/null", O_WRONLY) : open("/", O_PATH);
  }
}

void Stop(int signal) {
  RemoveTemporaryFiles();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void HandleSignals() {
  // A closed pipe or a file-size limit then shows as a failed write, which names its file.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If a parent ignored it, waitpid could tell no child's status.
  // What terminals and job schedulers stop a run with. One that is ignored, as by nohup, stays so.
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    if (std::signal(signal, Stop) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

}  // namespace

void Print(std::string_view text) {
  Output output("-");
  output.Write(text);
  output.Close();
}

int ExitStatus(std::string_view name, const std::function<void()> &work) {
  FillClosedStreams();
  HandleSignals();
  std::string cause;
  try {
    work();
    return 0;
  } catch (const NothingToDo &) {
    return 0;
  } catch (const std::bad_alloc &) {
    cause = "out of memory";
  } catch (const std::exception &error) {
    cause = error.what();
  }
  std::fputs(fmt::format("{}: error: {}\n", name, cause).c_str(), stderr);
  return 1;
}

int RunTool(std::string_view name, const std::function<void(CommandLine &)> &tool, int argc,
            char **argv) {
  // OpenBLAS starts a thread for each core as it loads, and they spin for a tenth of a second.
  // Setting their number starts them again, so that comes first.
  openblas_set_num_threads(1);
  if (blas_thread_shutdown_ != nullptr) blas_thread_shutdown_();
  return ExitStatus(name, [&] {
    CommandLine command(std::string(name), {argv + 1, argv + argc});
    tool(command);
  });
}

}  // namespace nnetkit
