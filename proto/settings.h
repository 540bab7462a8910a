// The one table of settings. The library reads them from its environment; `prof run` makes its
// options, its help and the reference page from the same rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "proto/format.h"
#include "proto/tags.h"
#include "proto/values.h"

namespace libprof {

struct Setting {
  const char* variable;
  std::string_view option;
  std::string_view value_name;  // Empty: the option takes no value, and sets 1.
  std::string_view choices;     // Separated by '|'. Empty: any text.
  std::string_view fallback;
  std::string_view help;
  // For values that are no choices: what they are, in words, and the test of that. The fallback
  // need not pass it.
  std::string_view form{};
  bool (*has_form)(std::string_view) = nullptr;

  // The variable's value, unchecked, or the fallback where it is unset or empty.
  std::string Read() const {
    const char* value = std::getenv(variable);
    return std::string(value != nullptr && *value != '\0' ? value : fallback);
  }

  std::vector<std::string> Choices() const {
    std::vector<std::string> words;
    for (std::string_view rest = choices; !rest.empty();) {
      const std::string& word = words.emplace_back(rest.substr(0, rest.find('|')));
      rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    }
    return words;
  }

  bool Accepts(std::string_view value) const {
    if (has_form != nullptr) return value == fallback || has_form(value);
    return choices.empty() || std::ranges::count(Choices(), value) != 0;
  }

  // Read, with the fallback in place of a mistake.
  std::string Checked() const {
    const std::string value = Read();
    return Accepts(value) ? value : std::string(fallback);
  }
};

inline constexpr Setting kDirSetting{
    "LIBPROF_DIR", "--dir",
    "DIR",         "",
    "libprof-out", "The log directory, in which each run gets a folder"};

inline constexpr Setting kLogSetting{"LIBPROF_LOG",
                                     "--log",
                                     "LEVEL",
                                     "off|warn|info|debug",
                                     "info",
                                     "How much the library prints to standard error. `info` prints "
                                     "warnings and one line for each job"};

inline constexpr Setting kClockSetting{
    "LIBPROF_CLOCK",
    "--clock",
    "CLOCK",
    "auto|system",
    "auto",
    "Which clock times the events. `auto` reads the CPU's cycle counter if the kernel trusts it, "
    "and `system` always reads CLOCK_MONOTONIC"};

inline constexpr Setting kCuptiSetting{
    "LIBPROF_CUPTI",
    "--cupti",
    "MODE",
    "auto|off",
    "auto",
    "Whether CUDA is traced through CUPTI, NVIDIA's tracing library. `off` leaves CUPTI free for "
    "another profiler, and records no CUDA call, kernel or copy"};

inline constexpr Setting kCudaSetting{
    "LIBPROF_CUDA",
    "--cuda",
    "MODE",
    "all|kernels",
    "all",
    "How much of CUDA is traced. `kernels` records only the GPU's work and the calls that launch "
    "it, without other calls or allocations"};

inline constexpr Setting kCuptiLibrarySetting{"LIBPROF_CUPTI_LIBRARY",
                                              "--cupti-library",
                                              "FILE",
                                              "",
                                              "auto",
                                              "The libcupti.so to load if the program has not "
                                              "loaded one. `auto` searches the CUDA installation"};

inline constexpr Setting kGraphsSetting{
    "LIBPROF_GRAPHS",
    "--graphs",
    "MODE",
    "nodes|whole",
    "nodes",
    "How a CUDA graph is traced. `nodes` records each of its kernels and copies, and `whole` "
    "records one event for each launch"};

inline constexpr Setting kNcclSetting{
    "LIBPROF_NCCL",
    "--nccl",
    "MODE",
    "auto|nvtx|off",
    "auto",
    "How NCCL is traced. `auto` uses NCCL's profiler plugin if it can. `nvtx` leaves the plugin "
    "free for another tool, and reads only NCCL's NVTX ranges"};

inline constexpr Setting kNvtxSetting{
    "LIBPROF_NVTX",
    "--nvtx",
    "MODE",
    "on|xla|off",
    "on",
    "Whether NVTX ranges and marks are recorded. `xla` also records XLA's ranges, but JAX's own "
    "profiler then loses its op names"};

inline constexpr Setting kTorchSetting{
    "LIBPROF_TORCH",
    "--torch",
    "MODE",
    "on|ops|off",
    "on",
    "Whether PyTorch's steps, phases and collectives are recorded. `ops` also records its "
    "operators, so that each kernel shows which operator launched it"};

inline constexpr Setting kJaxSetting{
    "LIBPROF_JAX", "--jax", "MODE",
    "on|off",      "on",    "Whether JAX's ranks, steps and compilations are recorded"};

inline constexpr Setting kModeSetting{
    "LIBPROF_MODE",
    "--mode",
    "MODE",
    "trace|summary",
    "trace",
    "What is kept. `trace` keeps every event up to the size limit, and `summary` keeps exact "
    "totals and only the latest events"};

inline constexpr Setting kLimitSetting{
    "LIBPROF_LIMIT",
    "--limit",
    "SIZE",
    "",
    "1G",
    "The size limit of each rank's trace. Past the limit, the start and the latest events are "
    "kept, and the totals stay exact",
    "a size from 1M up, such as 500M, or none",
    [](std::string_view text) { return text == "none" || ParseBytes(text) >= uint64_t{1} << 20; }};

inline constexpr std::string_view kTimeForm = "a time such as 90, 1.5m or 2h";
inline bool IsTime(std::string_view text) { return ParseNs(text).has_value(); }

inline constexpr Setting kStartSetting{
    "LIBPROF_START",
    "--start",
    "TIME",
    "",
    "0",
    "When recording starts, counted from the rank's first use of MPI, CUDA or NVTX",
    kTimeForm,
    IsTime};

inline constexpr Setting kStopSetting{
    "LIBPROF_STOP", "--stop",
    "TIME",         "",
    "never",        "When recording stops, counted from the rank's first use of MPI, CUDA or NVTX",
    kTimeForm,      IsTime};

inline constexpr Setting kRanksSetting{
    "LIBPROF_RANKS",
    "--ranks",
    "LIST",
    "",
    "all",
    "The ranks to trace",
    "a list of ranks such as 0-3,8",
    [](std::string_view text) { return RankList::Parse(text).has_value(); }};

inline constexpr Setting kBufferDirSetting{
    "LIBPROF_BUFFER_DIR",
    "--buffer-dir",
    "DIR",
    "",
    "auto",
    "A node-local folder for the buffers, which hold events until they are written to the trace. "
    "`auto` uses the run's folder if its file system is safe for memory-mapped files"};

inline constexpr Setting kFlushSetting{
    "LIBPROF_FLUSH",
    "--flush",
    "TIME",
    "",
    "5",
    "On a network file system, the time between writes of a rank's state, which lets `prof status` "
    "see the rank from another host",
    "a time from 0.1 up, such as 30 or 2m",
    [](std::string_view text) { return ParseNs(text) >= 100'000'000; }};

inline std::optional<uint32_t> ParseDepth(std::string_view text) {
  return ParseNumber(text, 1, kMaxStackDepth);
}

inline constexpr Setting kStackDepthSetting{
    "LIBPROF_STACK_DEPTH",
    "--stack-depth",
    "N",
    "",
    "1",
    "How many stack frames are recorded for each MPI call. 1 records only the line that made the "
    "call",
    "a number from 1 to 64",
    [](std::string_view text) { return ParseDepth(text).has_value(); }};

inline std::optional<uint32_t> ParseHz(std::string_view text) { return ParseNumber(text, 0, 2000); }

inline constexpr Setting kSampleSetting{
    "LIBPROF_SAMPLE",
    "--sample",
    "HZ",
    "",
    "100",
    "How many times a second each thread's stack is sampled. The rate falls after the first "
    "minute, and 0 turns sampling off",
    "a number from 0 to 2000",
    [](std::string_view text) { return ParseHz(text).has_value(); }};

inline constexpr Setting kSamplerSetting{
    "LIBPROF_SAMPLER",
    "--sampler",
    "MODE",
    "auto|timer",
    "auto",
    "How a running thread's stack is sampled. `auto` uses perf events, and `timer` uses a signal, "
    "for hosts that deny perf events"};

inline constexpr Setting kOpenMpSetting{
    "LIBPROF_OPENMP", "--openmp", "MODE",
    "on|off",         "on",       "Whether OpenMP's parallel regions are timed"};

inline constexpr Setting kPythonSetting{
    "LIBPROF_PYTHON_LINES",
    "--python-lines",
    "MODE",
    "auto|on|off",
    "auto",
    "Whether mpi4py's calls are recorded with their Python line. On a Python newer than 3.14 this "
    "needs the GIL, which `auto` takes only while Python has one thread"};

inline constexpr Setting kMonitorSetting{
    "LIBPROF_MONITOR",
    "--monitor",
    "TIME",
    "",
    "0.1",
    "The time between readings of each rank's memory and CPU use, in seconds unless a unit is "
    "given",
    "a time from 0.01 up, such as 1 or 2m, or off",
    [](std::string_view text) { return text == "off" || ParseNs(text) >= 10'000'000; }};

inline constexpr Setting kNameSetting{
    "LIBPROF_NAME",
    "--name",
    "NAME",
    "",
    "",
    "A name for the run, which other commands accept in place of its id",
    "a text of up to 256 bytes",
    [](std::string_view text) { return text.size() <= kMaxRunNameBytes; }};

inline constexpr Setting kTagsSetting{
    "LIBPROF_TAGS",
    "--tag",
    "KEY=VALUE",
    "",
    "",
    "A tag for the run, such as size=128. The option may be repeated, and LIBPROF_TAGS takes a "
    "list with commas",
    "a list such as size=128,backend=NCCL, of up to 2,048 bytes",
    [](std::string_view text) { return ParseTags(text).has_value(); }};

inline std::optional<uint32_t> ParseRepeats(std::string_view text) {
  return ParseNumber(text, 1, 1000);
}
inline std::optional<uint32_t> ParseWarmUps(std::string_view text) {
  return ParseNumber(text, 0, 1000);
}

inline constexpr Setting kRepeatSetting{
    "LIBPROF_REPEAT",
    "--repeat",
    "N",
    "",
    "1",
    "How many times `prof run` launches the command. It stops at the first failure",
    "a number from 1 to 1000",
    [](std::string_view text) { return ParseRepeats(text).has_value(); }};

inline constexpr Setting kWarmUpSetting{
    "LIBPROF_WARMUP",
    "--warmup",
    "K",
    "",
    "0",
    "How many times `prof run` first launches the command without profiling it",
    "a number from 0 to 1000",
    [](std::string_view text) { return ParseWarmUps(text).has_value(); }};

inline constexpr Setting kSecretsSetting{
    "LIBPROF_KEEP_SECRETS",
    "--keep-secrets",
    "",
    "0|1",
    "0",
    "Stores the command line as it is. By default, keys, tokens and passwords in it are masked"};

// By which `prof run` knows its own runs among those of other jobs. See Process.invocation.
inline constexpr const char* kInvocationVariable = "LIBPROF_INVOCATION";

// Set by a launcher, to tell its launch from any other whose ports or pids are the same.
inline constexpr const char* kLaunchVariable = "LIBPROF_LAUNCH";

// Set by a centre: the names of programs, with commas between them, that run without the preload.
inline constexpr const char* kExcludeVariable = "LIBPROF_EXCLUDE";

inline constexpr std::array kSettings{
    &kDirSetting,       &kNameSetting,       &kTagsSetting,         &kRepeatSetting,
    &kWarmUpSetting,    &kStackDepthSetting, &kSampleSetting,       &kSamplerSetting,
    &kOpenMpSetting,    &kPythonSetting,     &kMonitorSetting,      &kModeSetting,
    &kLimitSetting,     &kStartSetting,      &kStopSetting,         &kRanksSetting,
    &kBufferDirSetting, &kFlushSetting,      &kLogSetting,          &kClockSetting,
    &kCudaSetting,      &kCuptiSetting,      &kCuptiLibrarySetting, &kGraphsSetting,
    &kNcclSetting,      &kNvtxSetting,       &kTorchSetting,        &kJaxSetting,
    &kSecretsSetting};

// Empty unless LIBPROF_STOP is not after LIBPROF_START.
inline std::string WindowMistake() {
  const std::optional<int64_t> stop_ns = ParseNs(kStopSetting.Read());
  if (!stop_ns || stop_ns > ParseNs(kStartSetting.Checked())) return "";
  return "LIBPROF_STOP (--stop) is not after LIBPROF_START (--start): it is a time, not a length";
}

// Distributions add a suffix, as in mpirun.mpich.
inline bool IsLauncher(std::string_view program) {
  constexpr auto kLaunchers =
      std::to_array<std::string_view>({"mpirun", "mpiexec", "orterun", "prterun", "prun", "srun",
                                       "aprun", "jsrun", "mpirun_rsh", "mpiexec_mpt"});
  return std::ranges::count(kLaunchers, program.substr(0, program.find('.'))) != 0;
}

// The variables by which CUDA, NVTX and NCCL load a tool.
inline constexpr const char* kCudaInjection = "CUDA_INJECTION64_PATH";
inline constexpr const char* kNvtxInjection = "NVTX_INJECTION64_PATH";
inline constexpr const char* kNcclPlugin = "NCCL_PROFILER_PLUGIN";

// Those that the settings have point to libprof, unless they name another tool already.
inline std::vector<const char*> InjectionVariables() {
  std::vector<const char*> variables{kCudaInjection};
  if (kNvtxSetting.Read() != "off") variables.push_back(kNvtxInjection);
  const std::string nccl = kNcclSetting.Read();
  if (nccl != "off" && nccl != "nvtx") variables.push_back(kNcclPlugin);
  return variables;
}

}  // namespace libprof
