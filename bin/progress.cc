#include "bin/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "matrix/error.h"

namespace nnetkit {
namespace {

constexpr double kRedrawSeconds = 0.2;
constexpr int kBarWidth = 24;
constexpr const char *kEraseLine = "\r\x1b[K";

std::string Counted(int64 count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::optional<int64> total, std::string label)
    : total_(total), label_(std::move(label)) {
  if (isatty(STDERR_FILENO) == 0) return;
  outer_handler_ = SetLogHandler([this](Severity severity, std::string_view message) {
    Erase();
    outer_handler_(severity, message);
  });
}

Progress::~Progress() {
  Erase();
  if (outer_handler_) SetLogHandler(outer_handler_);
}

void Progress::Add(int64 frames, int64 utterances) {
  frames_ += frames;
  done_ += utterances;
  if (outer_handler_ && Seconds() - last_drawn_ >= kRedrawSeconds) Draw();
}

void Progress::Skip(std::string_view key, std::string_view reason) {
  Warn("skipping {}: {}", key, reason);
  ++skipped_;
}

double Progress::Seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

double Progress::FramesPerSecond() const {
  return static_cast<double>(frames_) / std::max(Seconds(), 1e-9);
}

void Progress::Finish(std::string_view source, bool may_be_empty) {
  if (done_ == 0 && skipped_ > 0) Fail("every utterance of {} was skipped", source);
  if (done_ == 0 && !may_be_empty) Fail("{} is empty: no utterance was read", source);
  Log("Done: {}{}, {} in {:.2f} s, {:.0f} frames/s", Counted(done_, "utterance"),
      skipped_ > 0 ? fmt::format(" ({} skipped)", skipped_) : "", Counted(frames_, "frame"),
      Seconds(), FramesPerSecond());
}

void Progress::Draw() {
  last_drawn_ = Seconds();
  const int64 seen = done_ + skipped_;
  std::string line = label_.empty() ? "" : label_ + " ";
  if (total_ && *total_ > 0 && (seen > 0 || share_ > 0)) {
    const double share =
        std::clamp(static_cast<double>(seen) / static_cast<double>(*total_), share_, 1.0);
    const auto left = static_cast<int64>(last_drawn_ * (1 - share) / share);
    line += fmt::format("[{:.<{}}] {}/{}, {}:{:02} left",
                        std::string(static_cast<size_t>(share * kBarWidth), '#'), kBarWidth, seen,
                        *total_, left / 60, left % 60);
  } else {
    line += Counted(seen, "utterance");
  }
  line += fmt::format(", {:.0f} frames/s", FramesPerSecond());
  const std::lock_guard lock(screen_mutex_);
  std::fputs((kEraseLine + line.substr(0, TerminalWidth() - 1)).c_str(), stderr);
  drawn_ = true;
}

void Progress::Erase() {
  const std::lock_guard lock(screen_mutex_);
  if (std::exchange(drawn_, false)) std::fputs(kEraseLine, stderr);
}

}  // namespace nnetkit
