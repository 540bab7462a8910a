// Plain mirrors of the messages in trace.proto, which documents the fields.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace libprof {

struct ClockPoint {
  uint64_t ticks = 0;
  uint64_t monotonic_ns = 0;
};

struct ProcessInfo {
  uint64_t id = 0;
  uint64_t launch_id = 0;
  uint32_t rank = 0;
  uint32_t world_size = 0;
  std::string host;
  uint32_t pid = 0;
  std::vector<std::string> command;
  std::string mpi_library;
  std::string mpi_abi;
  std::string clock_domain;
  ClockPoint start;
  uint64_t start_unix_ns = 0;
  uint32_t world = 0;
  bool mpi_alone = false;
  std::string gpu_unavailable;
  uint32_t ancestors = 0;
  uint64_t age_ns = 0;
  std::string traced_ranks;
  bool has_window = false;
  uint64_t size_limit = 0;
  bool summary_mode = false;
  std::string name;
  std::string tags;
  std::string invocation;
  std::string git_commit;
  std::string git_branch;
  std::vector<std::string> libraries;
  bool from_outside = false;
  bool keeps_secrets = false;
  std::string framework;

  bool UsesMpi() const { return !mpi_abi.empty(); }
};

struct EndingInfo {
  ClockPoint clock;
  uint64_t calls = 0;
  uint64_t unrecorded_calls = 0;
  uint64_t activities = 0;
  uint64_t unrecorded_activities = 0;
  bool of_activities = false;
  uint64_t paused_activities = 0;
  std::string_view process;  // Encoded.
  uint64_t paused_calls = 0;
  uint64_t overhead_ticks = 0;
  uint8_t exit_status = 0;
};

struct LinkInfo {
  uint32_t first_peer = 0;
  uint32_t size = 0;
  uint32_t rank = 0;
  uint64_t spawn = 0;
  uint64_t unix_ns = 0;
};

struct NoteInfo {
  enum class Kind : uint8_t {
    kUnknown = 0,
    kBypass = 1,
    kEarlierTool = 2,
    kSecondMpi = 3,
    kUnfitTorch = 4
  };

  Kind kind = Kind::kUnknown;
  std::string module;

  auto operator<=>(const NoteInfo&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct AppendixLayout {
  uint64_t segment_bytes = 0;
  uint64_t pool_bytes = 0;
  uint64_t gpu_bytes = 0;
  uint64_t usage_bytes = 0;
  std::vector<uint64_t> segment_shifts;
};

struct AppendixReadings {
  bool of_pools = false;
  bool of_gpus = false;
  std::string_view header;
  std::string_view readings;
  uint64_t before = 0;
  uint64_t in_all = 0;
};

struct ChunkStart {
  uint32_t thread = 0;
  uint64_t sequence = 0;
  uint64_t begin_ticks = 0;
  uint64_t calls_before = 0;
  ClockPoint clock;
  uint32_t os_thread_id = 0;
  std::string_view thread_name;
  uint64_t unrecorded_calls = 0;
  uint64_t paused_calls = 0;
};

struct ModuleInfo {
  std::string_view path;
  std::string_view build_id;
  uint64_t load_bias = 0;
  uint64_t begin_address = 0;
  uint64_t end_address = 0;
};

struct ScriptFrame {
  std::string function;
  std::string file;
  uint32_t line = 0;
};

struct SiteInfo {
  uint32_t id = 0;
  std::string_view function;
  uint32_t module = 0;
  uint64_t address = 0;
  bool device_memory = false;
  std::span<const uint64_t> callers;
  std::span<const ScriptFrame> script;
  std::string_view datatype;
};

enum class ObjectKind : uint8_t { kCommunicator = 0, kWindow = 1, kFile = 2 };

struct CommunicatorInfo {
  uint32_t id = 0;
  uint64_t key = 0;
  uint64_t handle = 0;
  uint32_t size = 0;
  uint32_t rank = 0;
  uint32_t remote_size = 0;
  bool in_world_order = false;
  std::string_view origin;
  std::string name;
  uint32_t renamings = 0;
  ObjectKind kind = ObjectKind::kCommunicator;
  uint32_t collectives = 0;
  uint32_t side = 0;
};

}  // namespace libprof
