// What prof prints. Results go to standard output, and all else to standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace libprof {

// Throws an Error if it cannot be written.
void PrintResult(std::string_view text);

// "prof: " and the message, with its further lines indented.
void PrintMessage(std::string_view message);
void PrintWarnings(const std::vector<std::string>& warnings);

// Drawn only on a terminal, and wiped when it goes.
class ProgressBar {
 public:
  explicit ProgressBar(std::string_view label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Update(double fraction);

 private:
  std::string_view label_;
  bool on_terminal_;
  int percent_ = -1;
};

}  // namespace libprof
