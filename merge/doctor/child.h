// The doctor loads other people's libraries, which may crash or hang, so it does that in children.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace libprof::doctor {

struct Outcome {
  bool succeeded = false;
  std::string text;  // What the child printed or, if it died, how.
};

// Runs `work` in a forked child. Its text is what `work` returns, or the message of what it throws.
Outcome Isolated(const std::function<std::string()>& work);

// prof's hidden command for a child that runs under the preload.
inline constexpr std::string_view kChildCommand = "--doctor-child";
int RunAsChild(const std::vector<std::string>& words);

// A log directory that is removed again, with a run of `prof --doctor-child TASK`.
class TrialRun {
 public:
  TrialRun(const std::string& task, const std::map<std::string, std::string>& settings);
  TrialRun(const TrialRun&) = delete;
  TrialRun& operator=(const TrialRun&) = delete;
  ~TrialRun();

  const Outcome& outcome() const { return outcome_; }
  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
  Outcome outcome_;
};

}  // namespace libprof::doctor
