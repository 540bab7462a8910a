#include "merge/cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

#include "merge/base/error.h"

namespace libprof {
namespace {

constexpr int kBarWidth = 30;

void PrintToError(const std::string& text) { std::fputs(text.c_str(), stderr); }

std::string& ShownBar() {
  static std::string bar;
  return bar;
}

}  // namespace

void PrintResult(std::string_view text) {
  WipeProgress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    // Its reader has had enough. Unless SIGPIPE is ignored, that has ended us as quietly.
    if (errno == EPIPE) std::_Exit(128 + SIGPIPE);
    throw Error("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void PrintMessage(std::string_view message) {
  WipeProgress();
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

void ShowProgress(std::string_view stage, double fraction) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  if (!on_terminal) return;
  const int percent = static_cast<int>(std::clamp(fraction, 0.0, 1.0) * 100);
  const std::string done(static_cast<size_t>(percent * kBarWidth / 100), '#');
  const std::string bar = fmt::format("{} [{:<{}}] {:3}%", stage, done, kBarWidth, percent);
  if (bar == ShownBar()) return;
  if (bar.size() < ShownBar().size()) WipeProgress();
  PrintToError("\r" + (ShownBar() = bar));
}

void WipeProgress() {
  if (!ShownBar().empty())
    PrintToError(fmt::format("\r{:{}}\r", "", std::exchange(ShownBar(), "").size()));
}

}  // namespace libprof
