// Which launch a process belongs to, from what the launcher left.
#pragma once

#include "collector/run_folder.h"

namespace libprof::launch {

enum class Launcher : uint8_t { kOpenMpi, kHydra, kMvapich, kMpt, kSlurm, kOther };

// In a launcher whose own ids may repeat: sets kLaunchVariable, which must then reach all its
// ranks. False for the others.
bool NameLaunch(Launcher launcher);

// Sets the launch id and, in a process that was `spawned`, the world's number, once MPI has
// given the rank. All processes of one launch work out the same id. Launches that overlap in time
// get different ones; a later launch may repeat an earlier one's.
void IdentifyLaunch(ProcessInfo& process, bool spawned);

// Sets the rank, the size and the launch id of a process that has not started MPI. With no
// launcher, it is rank 0 of 1, in one launch with the copies of its program that it descends from.
LaunchIdentity IdentifyByEnvironment(ProcessInfo& process);

// What a training framework has said of a process.
struct Worker {
  uint32_t rank = 0;
  uint32_t world_size = 0;
  std::string meeting;  // The address at which all of its job's processes met.
};

// As IdentifyByEnvironment, unless that gives another rank or size than the framework has.
LaunchIdentity IdentifyWorker(ProcessInfo& process, const Worker& worker);

// Whether torchrun has started this very process, and not one that it descends from.
bool IsStartedByTorchrun();

}  // namespace libprof::launch
