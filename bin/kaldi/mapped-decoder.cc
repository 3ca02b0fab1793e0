#include "bin/kaldi/mapped-decoder.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <exception>

#include "matrix/error.h"
#include "matrix/io/specifier.h"
#include "matrix/io/token-stream.h"
#include "matrix/threads.h"
#include "nnet/model/model-file.h"

namespace nnetkit {
namespace {

/// The child gets its two inputs under these descriptors, so its standard streams stay the user's.
constexpr int kModelDescriptor = 100;
constexpr int kTableDescriptor = 101;

std::string PathOf(int descriptor) { return fmt::format("/dev/fd/{}", descriptor); }

pid_t Spawn(std::vector<std::string> words, const File &model, const File &table) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, model.Descriptor(), kModelDescriptor);
  posix_spawn_file_actions_adddup2(&actions, table.Descriptor(), kTableDescriptor);
  // We ignore SIGPIPE, which the child's own pipelines must not inherit.
  sigset_t sigpipe;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &sigpipe);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  std::vector<char *> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string &word) { return word.data(); });
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) Fail("Kaldi's {} does the search, and it is not on PATH", words[0]);
  errno = error;
  if (error != 0) FailSystem("cannot start", words[0]);
  return child;
}

bool ReaderHasGone(const File &pipe) {
  pollfd state = {.fd = pipe.Descriptor()};
  return poll(&state, 1, 0) == 1;
}

/// With a table of graphs the decoder looks our entries up. These options let it drop old ones.
std::string LookUpOptions(const std::string &features) {
  const Specifier table = Specifier::ForReading(features);
  return fmt::format("o{}{}", table.sorted ? ",s" : "", table.called_sorted ? ",cs" : "");
}

}  // namespace

MappedDecoder::MappedDecoder(CommandLine &command, std::string program)
    : command_(command), program_(std::move(program)), tool_(command) {
  tool_.RegisterFrameFlags();
  command.Flag("acoustic-scale", acoustic_scale_,
               "The weight of the log-likelihoods in the search");
}

std::string MappedDecoder::Help() const { return fmt::format("Goes on to {}", program_); }

void MappedDecoder::PassValues(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    command_.Flag(name, passed_.emplace_back(Passed{std::string(name)}).value.emplace(),
                  Role::kText, Help());
  }
}

void MappedDecoder::PassSwitches(std::initializer_list<std::string_view> names, bool usual) {
  for (const std::string_view name : names) {
    command_.Flag(name, passed_.emplace_back(Passed{.name = std::string(name), .on = usual}).on,
                  Help());
  }
}

std::vector<std::string> MappedDecoder::GivenFlags() const {
  std::vector<std::string> flags = {fmt::format("--acoustic-scale={}", acoustic_scale_),
                                    fmt::format("--verbose={}", command_.Verbosity())};
  for (const auto &[name, value, on] : passed_) {
    if (!command_.Given(name)) continue;
    flags.push_back(fmt::format("--{}={}", name, value.value_or(on ? "true" : "false")));
  }
  return flags;
}

void MappedDecoder::Run(std::vector<std::string> arguments, bool pass_num_threads) {
  // The model may come from a pipe, which can be read only once.
  File transitions(memfd_create("transition-model", MFD_CLOEXEC), "a file in memory");
  const std::string name = arguments[2];
  const PreparedModel prepared = tool_.Load(arguments[0], [&](const Model &model) {
    if (!model.acoustic) Fail("decoding needs a transition model; nnet-am-init adds one");
    tool_.options.use_priors = !model.acoustic->priors.empty();
    std::string bytes;
    Output output(&bytes);
    TokenWriter writer(output, model.acoustic->binary);
    WriteTransitionModel(*model.acoustic, writer);
    transitions.Write(bytes);
  });

  std::vector<std::string> words = GivenFlags();
  words.insert(words.begin(), program_);
  if (pass_num_threads) words.push_back(fmt::format("--num-threads={}", NumThreads()));
  arguments[0] = PathOf(kModelDescriptor);
  arguments[2] = fmt::format("ark,{}:{}", LookUpOptions(arguments[2]), PathOf(kTableDescriptor));
  while (arguments.back().empty()) arguments.pop_back();
  words.insert(words.end(), arguments.begin(), arguments.end());

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailSystem("cannot start", program_);
  File pipe(ends[1], "the pipe");
  fcntl(ends[1], F_SETPIPE_SZ, 1 << 20);  // So that neither side waits for each utterance.
  const pid_t child = Spawn(words, transitions, File(ends[0], "the pipe"));

  std::exception_ptr failure;
  try {
    SequentialReader<Matrix> features(name, tool_.shard);
    TableWriter<Matrix> writer("ark,f:" + PathOf(pipe.Descriptor()));
    const TableJob job =
        tool_.Start(features, name, [&](auto &key, auto scores) { writer.Write(key, scores); });
    ComputeTable(prepared, job);
    tool_.Finish(job);
    writer.Close();
  } catch (const std::exception &) {
    // A decoder stops reading when it fails, and when its graphs are done. Its status says which.
    if (!ReaderHasGone(pipe)) failure = std::current_exception();
  }
  pipe.Close();
  int status = 0;
  if (waitpid(child, &status, 0) < 0) FailSystem("cannot wait for", program_);
  if (failure) std::rethrow_exception(failure);
  if (WIFSIGNALED(status)) Fail("{} was killed by signal {}", program_, WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) Fail("{} failed with status {}", program_, WEXITSTATUS(status));
}

}  // namespace nnetkit
