#include "merge/cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "merge/base/error.h"

namespace libprof {
namespace {

constexpr int kBarWidth = 30;

void PrintToError(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

void PrintResult(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    // Its reader has had enough. Unless SIGPIPE is ignored, that has ended us as quietly.
    if (errno == EPIPE) std::_Exit(128 + SIGPIPE);
    throw Error("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void PrintMessage(std::string_view message) {
  std::string text;
  for (size_t at = 0; at < message.size();) {
    const std::string_view line = message.substr(at, message.find('\n', at) - at);
    text += (at == 0 ? "prof: " : "      ") + Printable(line) + "\n";
    at += line.size() + 1;
  }
  PrintToError(text);
}

void PrintWarnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) PrintMessage("warning: " + warning);
}

ProgressBar::ProgressBar(std::string_view label)
    : label_(label), on_terminal_(isatty(STDERR_FILENO) != 0) {
  Update(0);
}

ProgressBar::~ProgressBar() {
  if (on_terminal_) PrintToError(fmt::format("\r{:{}}\r", "", label_.size() + kBarWidth + 8));
}

void ProgressBar::Update(double fraction) {
  const int percent = static_cast<int>(std::clamp(fraction, 0.0, 1.0) * 100);
  if (!on_terminal_ || percent == percent_) return;
  percent_ = percent;
  const std::string done(static_cast<size_t>(percent * kBarWidth / 100), '#');
  PrintToError(fmt::format("\r{} [{:<{}}] {:3}%", label_, done, kBarWidth, percent));
}

}  // namespace libprof
