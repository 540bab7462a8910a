#include "collector/outside_record.h"

#include <sys/wait.h>

#include "collector/process_trace.h"
#include "collector/provenance.h"
#include "collector/watcher.h"

namespace libprof {

OutsideRecord::OutsideRecord(const std::string& log_directory, pid_t pid,
                             const std::vector<std::string>& command)
    : usage_(std::make_shared<TreeUsage>(pid)) {
  ProcessInfo process = DescribeProcess();
  process.launch_id = process.id;
  process.world_size = 1;
  process.pid = static_cast<uint32_t>(pid);
  process.command = command;
  process.gpu_unavailable = "the command was not seen to start CUDA";
  process.traced_ranks.clear();
  process.has_window = false;
  process.from_outside = true;
  std::error_code ignored;
  AddCheckout(std::filesystem::current_path(ignored), process);
  folder_ = JoinRun(log_directory, process, std::nullopt, [&](const std::string& stem) {
              file_ = std::make_unique<TraceFile>(stem, process, OptionsOf(process));
            }).folder;
  monitor_ = Monitor::Start(*file_, process.id, usage_);
  StartWatcher(
      *file_, monitor_, [] {}, [] {});
}

void OutsideRecord::End(int status, const rusage& usage) {
  // What is read after a kill would hide how full the host was before it.
  if (!WIFEXITED(status)) return;
  usage_->End(usage);
  ReadingFiles readings = monitor_ != nullptr ? monitor_->Finish() : ReadingFiles();
  file_->Finish(FrameKind::kActivities, WEXITSTATUS(status));
  file_->NoteExitReason(Heartbeat::ExitReason::kExited, WEXITSTATUS(status));
  file_->Consolidate(std::move(readings));
}

void OutsideRecord::Remove() const {
  // It would warn of the loss, and buffers on the node would stay.
  StopWatcher();
  file_->Finish(FrameKind::kActivities);
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace libprof
