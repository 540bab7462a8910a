#include "preload/launch/identity.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "collector/guards.h"
#include "collector/host.h"
#include "preload/modules.h"
#include "proto/format.h"
#include "proto/hash.h"
#include "proto/settings.h"

namespace libprof::launch {
namespace {

constexpr int kMaxAncestors = 32;

// Launchers' variables are inherited by nested launches, so one counts only if it gave this
// process its rank.
std::string FromVariables(const ProcessInfo& process, const char* rank_variable,
                          std::initializer_list<const char*> names) {
  if (Environment(rank_variable) != std::to_string(process.rank)) return "";
  std::string identity;
  for (const char* name : names) {
    if (const std::string value = Environment(name); !value.empty()) identity += value + '\n';
  }
  return identity;
}

std::string PrefixOf(Launcher launcher) { return std::to_string(static_cast<int>(launcher)) + "-"; }

// One from another kind of launcher is inherited, and may not have reached all ranks.
std::string NameFrom(Launcher launcher) {
  const std::string name = Environment(kLaunchVariable);
  return name.starts_with(PrefixOf(launcher)) ? name : "";
}

std::string OptionValue(const std::vector<std::string>& command, std::string_view option) {
  const auto found = std::ranges::find(command, option);
  return command.end() - found >= 2 ? found[1] : "";
}

pid_t PmiServer() {
  const std::string fd = Environment("PMI_FD");
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool found =
      !fd.empty() && getsockopt(static_cast<int>(std::strtol(fd.c_str(), nullptr, 10)), SOL_SOCKET,
                                SO_PEERCRED, &peer, &size) == 0;
  return found && peer.pid > 0 ? peer.pid : getppid();
}

struct Launch {
  std::string identity;         // Empty if unknown.
  uint32_t world = kNextWorld;  // Rises with each spawn.
};

uint32_t Number(const std::string& text) {
  return static_cast<uint32_t>(std::strtoul(text.c_str(), nullptr, 10));
}

// Hydra gives no job id, but every host's proxy is told the same address to report to.
Launch FromHydra(const ProcessInfo& process) {
  const std::string rank = std::to_string(process.rank);
  if (Environment("PMI_RANK") != rank && Environment("PMI_ID") != rank) return {};
  if (const std::string name = NameFrom(Launcher::kHydra); !name.empty()) return {name};
  // Intel's has one.
  if (const std::string id = Environment("I_MPI_HYDRA_UUID"); !id.empty()) return {id};
  pid_t pid = PmiServer();
  for (int depth = 0; pid > 0 && depth < kMaxAncestors; ++depth, pid = ParentOf(pid)) {
    const std::vector<std::string> command = CommandOf(pid);
    const std::string address = OptionValue(command, "--control-port");
    if (!address.empty()) return {address};
  }
  return {};
}

// Version 5 names a world <launch>@<number>. Version 4 has a number whose upper half is a hash of
// host and pid; that repeats in containers, so its random transport key is added.
Launch FromOpenMpi(const ProcessInfo& process) {
  const std::string name = FromVariables(process, "OMPI_COMM_WORLD_RANK", {"PMIX_NAMESPACE"});
  if (name.empty()) return {};
  // A standing `prte` serves many launches, which only the number tells apart.
  if (const size_t at = name.rfind('@'); at != std::string::npos) {
    return name.starts_with("prterun") || name.starts_with("mpi")
               ? Launch{name.substr(0, at), Number(name.substr(at + 1))}
               : Launch{name};
  }
  return {std::to_string(Number(name) >> 16) + Environment("OMPI_MCA_orte_precondition_transports"),
          Number(name) & 0xffff};
}

std::string FromMvapich(const ProcessInfo& process) {
  if (Environment("PMI_ID") != std::to_string(process.rank)) return "";
  const std::string name = NameFrom(Launcher::kMvapich);
  return !name.empty() ? name
                       : FromVariables(process, "PMI_ID", {"MPIRUN_ID", "MPISPAWN_MPIRUN_ID"});
}

// A batch script is task 0 of its job, and so is every rank that inherits its variables. Only the
// size then shows that they are not rank 0's either.
std::string FromResourceManager(const ProcessInfo& process) {
  const auto has_size = [&](const char* variable) {
    return Number(Environment(variable)) == process.world_size;
  };
  std::string identity = FromVariables(process, "PALS_RANKID", {"PALS_APID"});
  if (identity.empty()) identity = Environment("ALPS_APP_ID");
  if (identity.empty() && has_size("FLUX_JOB_SIZE"))
    identity = FromVariables(process, "FLUX_TASK_RANK", {"FLUX_JOB_ID"});
  if (identity.empty()) identity = FromVariables(process, "PMIX_RANK", {"PMIX_NAMESPACE"});
  if (identity.empty() && has_size("SLURM_STEP_NUM_TASKS"))
    identity = FromVariables(process, "SLURM_PROCID", {"SLURM_JOB_ID", "SLURM_STEP_ID"});
  // The steps of a requeued job count from 0 again.
  return identity.empty() ? identity : identity + Environment("SLURM_RESTART_COUNT");
}

// The oldest ancestor up to which all pass `is_kin`, or else this process. It counts them.
template <typename IsKin>
pid_t Founder(ProcessInfo& process, IsKin is_kin) {
  pid_t founder = getpid();
  for (process.ancestors = 0; process.ancestors < kMaxAncestors; ++process.ancestors) {
    const pid_t parent = ParentOf(founder);
    if (parent <= 0 || !is_kin(parent)) break;
    founder = parent;
  }
  return founder;
}

bool RunsOurProgram(pid_t pid) { return ProgramOf(pid) == ProgramOf(getpid()); }

struct RankVariables {
  const char* rank;
  const char* size;

  bool AreSet() const {
    const std::string text = Environment(rank);
    return text == std::to_string(Number(text)) && Number(text) < Size() && Size() <= kMaxRanks;
  }
  uint32_t Size() const { return Number(Environment(size)); }
};

constexpr RankVariables kTorch{"RANK", "WORLD_SIZE"};
// A launcher inside a batch job comes before the job's own variables.
constexpr auto kMpiLaunchers =
    std::to_array<RankVariables>({{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                  {"PMI_RANK", "PMI_SIZE"},
                                  {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                                  {"MVP_COMM_WORLD_RANK", "MVP_COMM_WORLD_SIZE"},
                                  {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                                  {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}});

// A rank that a process has set for itself is not in what /proc shows its children. So the first to
// fork with one leaves its pid, in memory that they inherit.
struct alignas(uint64_t) ForkedRank {
  pid_t founder = 0;
  uint32_t rank = 0;
};
std::atomic<ForkedRank> forked_rank;
static_assert(std::atomic<ForkedRank>::is_always_lock_free);

void NoteFork() noexcept {
  const char* text = std::getenv(kTorch.rank);
  if (text == nullptr) return;
  const ErrnoGuard errno_guard;
  const auto rank = static_cast<uint32_t>(std::strtoul(text, nullptr, 10));
  const ForkedRank known = forked_rank;
  if (known.founder == 0 || known.rank != rank) forked_rank = {getpid(), rank};
}

[[gnu::constructor]] void WatchForks() noexcept { pthread_atfork(NoteFork, nullptr, nullptr); }

std::vector<uint64_t> EldersOf(pid_t pid) {
  std::vector<uint64_t> elders;
  while (elders.size() < kMaxAncestors && (pid = ParentOf(pid)) > 0) {
    elders.push_back(IdentityOf(pid));
  }
  return elders;
}

bool IsShell(pid_t pid) {
  constexpr auto kShells = std::to_array<std::string_view>(
      {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish", "busybox"});
  return std::ranges::count(kShells, FileName(ProgramOf(pid))) != 0;
}

// See LaunchIdentity::command. `prof run` starts a command as a shell does.
std::vector<uint64_t> CommandLineage(pid_t leader) {
  const std::string invocation = Environment(kInvocationVariable);
  std::vector<uint64_t> lineage;
  pid_t pid = getpid();
  for (int depth = 0; pid != leader && pid > 0 && depth < kMaxAncestors; ++depth) {
    const pid_t parent = ParentOf(pid);
    const bool by_prof = FileName(ProgramOf(parent)) == "prof" &&
                         InitialEnvironmentOf(parent, kInvocationVariable) != invocation;
    if (by_prof || IsShell(parent)) lineage.push_back(IdentityOf(pid));
    if (by_prof) return lineage;
    pid = parent;
  }
  // A rank that is no shell runs one command, whatever shells it starts.
  if (!IsShell(leader)) lineage.clear();
  return lineage;
}

// torchrun's defaults are the same for every launch, so on one node the agent is named too.
uint64_t TorchLaunch(pid_t leader) {
  std::string identity;
  for (const char* name : {"MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "TORCHELASTIC_RUN_ID",
                           "TORCHELASTIC_RESTART_COUNT", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"}) {
    identity += Environment(name) + '\n';
  }
  const bool one_agent = !Environment("TORCHELASTIC_RUN_ID").empty() &&
                         Environment("LOCAL_WORLD_SIZE") == Environment("WORLD_SIZE");
  return HashWords({HashBytes(identity), one_agent ? IdentityOf(ParentOf(leader)) : 0});
}

}  // namespace

LaunchIdentity IdentifyByEnvironment(ProcessInfo& process) {
  const auto* const launcher = std::ranges::find_if(kMpiLaunchers, &RankVariables::AreSet);
  const bool launched = launcher != kMpiLaunchers.end();
  // Scripts under an MPI launcher often copy its rank into PyTorch's variables.
  const bool by_torch = kTorch.AreSet() && !Environment("MASTER_ADDR").empty() &&
                        (!launched || launcher->Size() != kTorch.Size() ||
                         !Environment("TORCHELASTIC_RUN_ID").empty());
  if (!by_torch && !launched) {
    process.world_size = 1;
    process.launch_id = IdentityOf(Founder(process, [](pid_t pid) {
      return RunsOurProgram(pid) &&
             InitialEnvironmentOf(pid, "LD_PRELOAD").find("libprof") != std::string::npos;
    }));
    return {.family = process.launch_id, .is_worker = process.ancestors != 0};
  }

  const RankVariables& variables = by_torch ? kTorch : *launcher;
  process.rank = Number(Environment(variables.rank));
  process.world_size = variables.Size();
  const ForkedRank forked = forked_rank;
  pid_t child = getpid();
  bool below_founder = by_torch && forked.founder != 0 && forked.rank == process.rank;
  const pid_t leader = Founder(process, [&](pid_t pid) {
    below_founder = below_founder && std::exchange(child, pid) != forked.founder;
    return (below_founder && RunsOurProgram(pid)) ||
           InitialEnvironmentOf(pid, variables.rank) == Environment(variables.rank);
  });
  if (by_torch) {
    process.launch_id = TorchLaunch(leader);
  } else {
    IdentifyLaunch(process, /*spawned=*/false);
  }
  return {.family = IdentityOf(leader),
          .name_is_kept = !by_torch,
          .is_worker = process.ancestors != 0 && RunsOurProgram(getppid()),
          .elders = by_torch ? EldersOf(leader) : std::vector<uint64_t>{},
          .command = CommandLineage(leader)};
}

LaunchIdentity IdentifyWorker(ProcessInfo& process, const Worker& worker) {
  LaunchIdentity identity = IdentifyByEnvironment(process);
  if (process.rank == worker.rank && process.world_size == worker.world_size) return identity;
  process.rank = worker.rank;
  process.world_size = worker.world_size;
  process.ancestors = 0;
  const std::string job = Environment("SLURM_JOB_ID") + '\n' + Environment("SLURM_RESTART_COUNT") +
                          '\n' + Environment("TORCHELASTIC_RESTART_COUNT");
  process.launch_id = HashWords({HashBytes(worker.meeting), HashBytes(job), worker.world_size});
  return {.family = IdentityOf(getpid())};
}

bool IsStartedByTorchrun() {
  constexpr const char* kRun = "TORCHELASTIC_RUN_ID";
  return kTorch.AreSet() && !Environment(kRun).empty() &&
         InitialEnvironmentOf(getppid(), kRun).empty();
}

bool NameLaunch(Launcher launcher) {
  if (launcher == Launcher::kSlurm || launcher == Launcher::kOther) return false;
  return setenv(kLaunchVariable, (PrefixOf(launcher) + std::to_string(RandomId())).c_str(), 1) == 0;
}

void IdentifyLaunch(ProcessInfo& process, bool spawned) {
  Launch launch = process.mpi_abi == "openmpi" ? Launch{} : FromHydra(process);
  if (launch.identity.empty()) {
    launch = FromOpenMpi(process);
    const std::string name = NameFrom(Launcher::kOpenMpi);
    if (!launch.identity.empty() && !name.empty()) launch.identity = name;
  }
  if (launch.identity.empty()) launch.identity = FromMvapich(process);
  if (launch.identity.empty()) launch.identity = FromResourceManager(process);
  if (launch.identity.empty() && process.world_size > 1) launch.identity = NameFrom(Launcher::kMpt);
  const bool known = !launch.identity.empty();
  process.world = spawned && known ? launch.world : 0;
  if (known) {
    process.launch_id = HashBytes(launch.identity);
  } else {
    // Only the size is left, which tells launches apart unless they overlap.
    process.launch_id = process.world_size == 1 ? process.id : HashWords({process.world_size});
  }
}

}  // namespace libprof::launch
