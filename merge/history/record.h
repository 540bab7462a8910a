// What is kept of a run to list, compare and plot it. Times are in seconds and sizes in bytes.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "proto/tags.h"

namespace libprof {

// Of something that recurs. All but `first_s` and `total_s` leave the first time out, unless it is
// the only one. What a CSV file lacks is NaN.
struct Timing {
  uint64_t count = 0;
  double first_s = 0;
  double min_s = 0;
  double max_s = 0;
  double mean_s = 0;
  double stddev_s = 0;
  double last_s = 0;
  double total_s = 0;
};

struct RankTiming {
  uint32_t rank = 0;
  Timing timing;
};

// Of the work that a rank launched on one GPU.
struct DeviceTiming {
  uint32_t rank = 0;
  std::string uuid;
  Timing timing;
};

// The whole run, its step, or an NVTX region.
struct Timed {
  static constexpr std::string_view kRun = "run";
  static constexpr std::string_view kStep = "step";
  static constexpr std::string_view kRegion = "region";
  static constexpr const char* kCompileTime = "time_s";

  std::string kind;
  std::string name;
  Timing all;             // The ranks' times as one. Count, first, last and total are the largest.
  RankTiming slowest;     // By its mean.
  double imbalance = 1;   // That mean over the mean rank's.
  double critical_s = 0;  // On the critical path, less the regions inside it.
  // Of many, the slowest and the fastest.
  std::vector<RankTiming> ranks;
  std::vector<DeviceTiming> devices;
  uint64_t omitted = 0;
  // Of a region that runs a compiled function: kCompileTime, and those of kCompiledSizeNames that
  // are known.
  std::map<std::string, double> compiled;
};

// The time of one kind at one place in the code.
struct SiteTime {
  std::string part;  // One of kParts, or kInMpi where waiting is not known.
  std::string text;
  std::string stem;  // What stays the same when lines move.
  uint32_t line = 0;
  double time_s = 0;  // Of the mean rank.
  double critical_s = 0;
  // Shared by the code before calls that ranks make in each other's place. Otherwise empty.
  std::string section;
};

// Of the mean rank. The first four add up to the run's time, and the GPUs' run beside them.
struct TimePart {
  std::string_view key;
  std::string_view words;
};
inline constexpr auto kParts = std::to_array<TimePart>({{"compute", "computing"},
                                                        {"waiting", "waiting for other ranks"},
                                                        {"transfer", "transferring data"},
                                                        {"gpu_wait", "waiting for GPUs"},
                                                        {"kernels", "kernels on GPUs"},
                                                        {"memory", "copies and memsets on GPUs"}});
inline constexpr size_t kHostParts = 4;
// From the exact totals. It overlaps waiting and transfer, and is known where they are not.
inline constexpr TimePart kInMpi{"mpi", "in MPI calls"};

struct Record {
  static constexpr std::string_view kFinished = "finished";
  static constexpr std::string_view kUnfinished = "unfinished";
  static constexpr std::string_view kFailed =
      "failed";  // It finished, and its command did not succeed.
  // These have no measures, and are never stored.
  static constexpr std::string_view kRunning = "running";
  static constexpr std::string_view kUnreadable = "unreadable";
  static constexpr std::string_view kUnread = "unread";

  // Further keys of `measures`.
  static constexpr std::string_view kMaxCompute = "max_compute";
  static constexpr std::string_view kPeakResident = "peak_rss";
  static constexpr std::string_view kPeakDevice = "peak_device";
  static constexpr std::string_view kIdeal = "ideal";  // Its time on an ideal network.
  // Further keys of `unknown`.
  static constexpr std::string_view kCriticalPath = "critical_path";
  static constexpr std::string_view kCodeSites = "code_sites";  // All but those of calls.

  std::string state;
  std::string name;
  Tags tags;
  std::string invocation;  // What the repeats of one `prof run` share.
  std::vector<std::string> command;
  double start_unix_s = 0;
  std::string commit;
  std::string branch;
  uint32_t ranks = 0;
  uint32_t nodes = 0;
  uint32_t gpus = 0;
  std::vector<std::string> hosts;  // The first few.
  std::vector<std::string> gpu_names;
  std::string mpi_library;
  std::vector<std::string> libraries;
  bool uses_nccl = false;

  std::map<std::string, double, std::less<>> measures;      // Only what was measured.
  std::map<std::string, std::string, std::less<>> unknown;  // Why some of the others were not.
  std::vector<Timed> timings;
  std::vector<SiteTime> sites;
  std::vector<std::string> notes;  // What narrows its figures.
  uint64_t trace_bytes = 0;        // When it was made.

  // These follow from where it is.
  std::string id;
  std::filesystem::path folder;  // Empty for a row of a CSV file.
  std::string source;            // That file's name, less its suffix.
  bool is_baseline = false;

  std::string Program() const {
    return command.empty() ? "" : std::filesystem::path(command[0]).filename().string();
  }
  std::string Title() const { return name.empty() ? Program() : name; }
  std::optional<double> Measure(std::string_view key) const {
    const auto found = measures.find(key);
    return found != measures.end() ? std::optional(found->second) : std::nullopt;
  }
  std::string WhyUnknown(std::string_view key, std::string_view otherwise = "") const {
    const auto found = unknown.find(key);
    return found != unknown.end() ? found->second : std::string(otherwise);
  }
};

}  // namespace libprof
