#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "collector/memory_group.h"
#include "collector/owned_file.h"
#include "collector/pool_table.h"
#include "collector/process_usage.h"
#include "collector/reading_filter.h"
#include "collector/trace_file.h"

namespace libprof {

// Reads the process's use of memory and processors into rank-<n>.usage, and writes the readings of
// GPUs and of pools that it is given into rank-<n>.gpus and rank-<n>.pools. A failure to write is
// not warned of, since the trace beside it fails too; a reader sees that the readings stop early.
//
// Threads: any thread may call anything.
class Monitor {
 public:
  // Null if it is switched off, or its file cannot be made. It is never destroyed. With no
  // `source`, it reads this process.
  static Monitor* Start(const TraceFile& beside, uint64_t process_id,
                        std::shared_ptr<UsageSource> source = nullptr);

  uint64_t interval_ns() const { return header_.interval_ns; }

  // Follows TraceFile::MoveTo.
  void MoveTo(const std::string& stem) noexcept;
  // Takes a reading if one is due, and returns when the next is.
  uint64_t Poll(uint64_t now_ns) noexcept;
  // For other hosts to see.
  void Flush() noexcept;
  // Takes the last reading, and gives up its files, for TraceFile::Consolidate.
  ReadingFiles Finish() noexcept;
  // For when the run has been deleted.
  void Abandon() noexcept;

  // Whether this is the one process of its run to read that GPU: the first to ask, and once that
  // has ended, the next.
  bool ClaimGpu(const std::string& name);
  void Add(GpuReading reading) noexcept;

  // They are read with the process.
  PoolTable& pools() noexcept { return pools_; }
  // Reads them now.
  void WritePools() noexcept;

 private:
  Monitor(std::string stem, const UsageHeader& header, uint64_t readings_per_rate,
          std::shared_ptr<UsageSource> source);

  std::unique_ptr<OwnedFile> CreateFile(std::string_view suffix) const;

  UsageReading Read() noexcept;
  void AppendPools(bool is_last) noexcept;

  UsageHeader header_;  // Set by the constructor.
  PoolTable pools_;
  std::mutex mutex_;  // Guards all below.
  std::string stem_;
  std::unique_ptr<OwnedFile> file_;      // Null after Finish.
  std::unique_ptr<OwnedFile> gpu_file_;  // These two are made when they are needed.
  std::unique_ptr<OwnedFile> pool_file_;
  bool on_network_ = false;
  std::shared_ptr<UsageSource> source_;
  KernelFile host_{"/proc/meminfo"};
  std::optional<MemoryGroup> group_;
  KernelFile::Buffer buffer_{};
  const uint64_t readings_per_rate_;
  ReadingFilter filter_;
  std::map<decltype(GpuReading::uuid), ReadingFilter> gpu_filters_;
  std::map<const Pool*, ReadingFilter> pool_filters_;
  uint64_t due_ns_ = 0;
};

}  // namespace libprof
