#include "cli/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace catamount::cli {
namespace {

/// A wrapped line cannot be overwritten, so lines are limited to the terminal's width.
size_t GetMaxLineLength() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::Show(std::string_view stage, int64_t done_count, int64_t total_count) {
  if (!on_terminal_) return;
  constexpr int64_t kWidth = 30;
  std::string line = fmt::format("{} {}", stage, done_count);
  if (total_count > 0) {
    const std::string filled(std::clamp<int64_t>(kWidth * done_count / total_count, 0, kWidth),
                             '#');
    line = fmt::format("{} [{:<{}}] {}/{}", stage, filled, kWidth, done_count, total_count);
  }
  line.resize(std::min(std::max(line.size(), shown_.size()), GetMaxLineLength()), ' ');
  if (line != shown_) std::fputs(('\r' + line).c_str(), stderr);
  shown_ = line;
}

void ProgressBar::Clear() {
  if (!shown_.empty()) std::fprintf(stderr, "\r%*s\r", static_cast<int>(shown_.size()), "");
  shown_.clear();
}

}  // namespace catamount::cli
