#include "preload/mpi/launch_id.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "collector/host.h"
#include "collector/run_folder.h"
#include "proto/hash.h"

namespace libprof::mpi {
namespace {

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
  // Intel's has one.
  if (const std::string id = Environment("I_MPI_HYDRA_UUID"); !id.empty()) return {id};
  constexpr int kMaxAncestors = 32;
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

std::string FromResourceManager(const ProcessInfo& process) {
  std::string identity = FromVariables(process, "PALS_RANKID", {"PALS_APID"});
  if (identity.empty()) identity = FromVariables(process, "FLUX_TASK_RANK", {"FLUX_JOB_ID"});
  if (identity.empty()) identity = FromVariables(process, "PMIX_RANK", {"PMIX_NAMESPACE"});
  if (identity.empty()) {
    identity = FromVariables(process, "SLURM_PROCID", {"SLURM_JOB_ID", "SLURM_STEP_ID"});
  }
  return identity;
}

}  // namespace

void IdentifyLaunch(ProcessInfo& process, bool spawned) {
  Launch launch = process.mpi_abi == "openmpi" ? Launch{} : FromHydra(process);
  if (launch.identity.empty()) launch = FromOpenMpi(process);
  if (launch.identity.empty()) launch.identity = FromResourceManager(process);
  const bool known = !launch.identity.empty();
  process.world = spawned && known ? launch.world : 0;
  if (known) {
    process.launch_id = HashBytes(launch.identity);
  } else {
    // Only the size is left, which tells launches apart unless they overlap.
    process.launch_id = process.world_size == 1 ? process.id : HashWords({process.world_size});
  }
}

}  // namespace libprof::mpi
