#include "merge/cli/trace_watch.h"

#include <fmt/format.h>
#include <unistd.h>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/base/programs.h"
#include "merge/cli/linkage.h"
#include "merge/read/locate.h"
#include "merge/read/process_message.h"
#include "proto/note_text.h"
#include "proto/settings.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOtherDisks =
    "If ranks ran on nodes that do not share that folder, their traces are at the same path on "
    "those nodes: copy the folders here and name them all, as in `prof report A B`, or choose a "
    "shared --dir. libprof.so must be at the same path on every node, too.";
constexpr std::string_view kLinkShared =
    "Link it with MPI's shared library: mpicc without -static, -static-mpi or libmpi.a.";
constexpr std::string_view kLoadGlobally =
    "Link it with MPI, or have it load MPI with RTLD_GLOBAL, without RTLD_DEEPBIND, and look the "
    "functions up with RTLD_DEFAULT.";

// Any word may be the program, behind a launcher and its options.
std::pair<Linkage, std::string> FindMpiProgram(const std::vector<std::string>& command) {
  std::pair<Linkage, std::string> found{Linkage::kUnknown, ""};
  for (const std::string& word : std::set(command.begin(), command.end())) {
    std::error_code error;
    std::optional<fs::path> path;
    if (word.find('/') == std::string::npos) path = FindProgram(word);
    // Launchers also look in the working directory.
    if (!path && access(word.c_str(), X_OK) == 0 && fs::is_regular_file(word, error)) path = word;
    if (path) found = std::max(found, {LinkageOf(*path), word});
  }
  return found;
}

// Of the first world: a rank may have left several traces.
size_t CountRanks(const std::vector<fs::path>& traces) {
  std::set<std::string> ranks;
  for (const fs::path& trace : traces) {
    const std::string name = trace.filename();
    if (name.find(".world-") == std::string::npos) ranks.insert(name.substr(0, name.find('.')));
  }
  return ranks.size();
}

// Why no folder could be made there now, if none could.
std::error_code TryWriting(fs::path folder) {
  std::error_code error;
  while (!fs::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  std::string name = folder / ".libprof-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return {errno, std::generic_category()};
  rmdir(name.c_str());
  return {};
}

std::string WhyNoTrace(const std::vector<std::string>& command, bool succeeded) {
  const auto [linkage, word] = FindMpiProgram(command);
  const std::string program = ShellWord(word);
  switch (linkage) {
    case Linkage::kWhollyStatic:
      return fmt::format("{} is statically linked, so nothing can be preloaded into it.\n{}",
                         program, kLinkShared);
    case Linkage::kStaticMpi:
      return fmt::format("{} has MPI linked in statically, so its calls pass the preload by.\n{}",
                         program, kLinkShared);
    case Linkage::kByHandle:
      return fmt::format(
          "{} seems to call MPI through a handle from dlopen, which passes the preload by.\n{}",
          program, kLoadGlobally);
    case Linkage::kShared:
    case Linkage::kUnknown:
      break;
  }
  if (RankList::Parse(kRanksSetting.Read())) return "--ranks may name none of the job's ranks.";
  if (fs::path(command.front()).filename() == "sbatch") {
    return "sbatch only queues the job. Its trace appears when it runs.";
  }
  if (!succeeded) return "The command failed, perhaps before it started MPI. Fix that first.";
  std::string text = "It may never have started MPI, nor used CUDA or NVTX.";
  if (linkage == Linkage::kShared) {
    text += fmt::format(
        " {} is linked in a way that can be traced, unless something on the way to it, such as "
        "`env -i`, sudo or a container, drops LD_PRELOAD or LIBPROF_DIR.",
        program);
  } else {
    text += fmt::format(
        "\nIf it did, its MPI may be linked statically. {}\nOr it may load MPI with RTLD_DEEPBIND, "
        "or call it through a handle from dlopen. {}",
        kLinkShared, kLoadGlobally);
  }
  return fmt::format("{}\n{}", text, kOtherDisks);
}

}  // namespace

bool StartsJob(const std::vector<std::string>& command) {
  const std::string program = fs::path(command.front()).filename();
  return IsLauncher(program) || program == "sbatch";
}

TraceWatch::TraceWatch(fs::path log_directory, std::string invocation)
    : log_directory_(std::move(log_directory)), invocation_(std::move(invocation)) {
  try {
    for (fs::path& run : RunFolders(log_directory_)) old_runs_.insert(std::move(run));
  } catch (const fs::filesystem_error&) {
    // No reason not to run the command. Warnings will meet the same error, and it is named then.
    return;
  }
}

std::vector<fs::path> TraceWatch::NewRuns(Also also) const {
  std::vector<fs::path> runs = RunFolders(log_directory_);
  std::erase_if(runs, [&](const fs::path& run) {
    if (old_runs_.contains(run)) return true;
    const std::optional<ProcessInfo> process = PeekRun(run);
    if (!process || process->invocation.empty()) return also != Also::kUnsure;
    return (process->from_outside && also != Also::kMonitored) ||
           process->invocation != invocation_;
  });
  return runs;
}

std::vector<std::string> TraceWatch::Warnings(const std::vector<std::string>& command,
                                              bool succeeded, bool monitored) const {
  std::vector<std::string> warnings;
  bool traced = false;
  std::error_code unwritten;
  const auto explained = [&](std::error_code cause, const std::string& guess) {
    if (!cause) cause = TryWriting(log_directory_ / kRunsFolder);
    return cause ? "It cannot be written to: " + WhyUnwritten(cause) : guess;
  };
  for (const fs::path& run : NewRuns(Also::kUnsure)) {
    const std::vector<fs::path> traces = TraceFiles(run);
    if (traces.empty() && !unwritten) unwritten = UnwrittenCause(run);
    if (traces.empty()) continue;
    traced = true;
    // In a job that failed, the other ranks may not have got as far as MPI.
    const std::optional<ProcessInfo> process = PeekProcess(traces.front());
    const size_t ranks = CountRanks(traces);
    if (!succeeded || !process) continue;
    const uint32_t listed =
        RankList::Parse(process->traced_ranks).value_or(RankList()).CountBelow(process->world_size);
    if (ranks < listed) {
      warnings.push_back(fmt::format("only {} of {} left a trace in {}.\n{}", Count(ranks),
                                     Count(listed, "rank"), Show(run),
                                     explained(UnwrittenCause(run), std::string(kOtherDisks))));
    }
  }
  if (!traced) {
    warnings.push_back(fmt::format(
        "the command left no trace in {}{}.\n{}", Show(log_directory_),
        monitored ? ", so only its memory and CPU use were recorded: see `prof memory`" : "",
        explained(unwritten, WhyNoTrace(command, succeeded))));
  }
  return warnings;
}

}  // namespace libprof
