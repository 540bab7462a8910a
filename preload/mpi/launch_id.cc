#include "preload/mpi/launch_id.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "collector/host.h"
#include "proto/hash.h"

namespace libprof::mpi {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Launchers' variables are inherited by nested launches, so one counts only if it gave this
// process its rank.
std::string FromVariables(const ProcessInfo& process, const char* rank_variable,
                          std::initializer_list<const char*> names) {
  if (Variable(rank_variable) != std::to_string(process.rank)) return "";
  std::string identity;
  for (const char* name : names) {
    if (const std::string value = Variable(name); !value.empty()) identity += value + '\n';
  }
  return identity;
}

std::string OptionValue(const std::vector<std::string>& command, std::string_view option) {
  const auto found = std::ranges::find(command, option);
  return command.end() - found >= 2 ? found[1] : "";
}

pid_t PmiServer() {
  const std::string fd = Variable("PMI_FD");
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool found =
      !fd.empty() && getsockopt(static_cast<int>(std::strtol(fd.c_str(), nullptr, 10)), SOL_SOCKET,
                                SO_PEERCRED, &peer, &size) == 0;
  return found && peer.pid > 0 ? peer.pid : getppid();
}

// Hydra gives no job id, but every host's proxy is told the same address to report to.
std::string FromHydra(const ProcessInfo& process) {
  const std::string rank = std::to_string(process.rank);
  if (Variable("PMI_RANK") != rank && Variable("PMI_ID") != rank) return "";
  constexpr int kMaxAncestors = 32;
  pid_t pid = PmiServer();
  for (int depth = 0; pid > 0 && depth < kMaxAncestors; ++depth, pid = ParentOf(pid)) {
    const std::vector<std::string> command = CommandOf(pid);
    const std::string address = OptionValue(command, "--control-port");
    if (!address.empty()) return address + '\n' + OptionValue(command, "--pgid");
  }
  return "";
}

std::string LauncherIdentity(const ProcessInfo& process) {
  // Open MPI 4's namespace is a hash of host and pid, which repeats in containers. Its transport
  // key is random.
  std::string identity =
      process.mpi_abi == "openmpi"
          ? FromVariables(process, "OMPI_COMM_WORLD_RANK",
                          {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"})
          : FromHydra(process);
  if (identity.empty()) identity = FromVariables(process, "PALS_RANKID", {"PALS_APID"});
  if (identity.empty()) identity = FromVariables(process, "FLUX_TASK_RANK", {"FLUX_JOB_ID"});
  if (identity.empty()) identity = FromVariables(process, "PMIX_RANK", {"PMIX_NAMESPACE"});
  if (identity.empty()) {
    identity = FromVariables(process, "SLURM_PROCID", {"SLURM_JOB_ID", "SLURM_STEP_ID"});
  }
  return identity;
}

}  // namespace

uint64_t LaunchId(const ProcessInfo& process) {
  const std::string identity = LauncherIdentity(process);
  if (identity.empty() && process.world_size == 1) return process.id;
  // Under an unknown launcher only the size is left, which tells launches apart unless they
  // overlap.
  return HashWords({HashBytes(identity), process.world_size});
}

}  // namespace libprof::mpi
