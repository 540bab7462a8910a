#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <vector>

#include "proto/messages.h"

namespace libprof {

// As ProcessInfo::world, from a launcher that does not number them: JoinRun picks the next.
inline constexpr uint32_t kNextWorld = ~uint32_t{0};

// Its text is the path of the link.
struct PlantedLink : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Identifies a process whose rank comes only from its environment. Its children inherit the same
// variables, and so seem to have the same rank.
struct LaunchIdentity {
  uint64_t family = 0;        // Equal in the processes that descend from one rank of one launch.
  bool name_is_kept = false;  // The rank's own file name is for the one that starts MPI.
  bool is_worker = false;  // Its parent runs the same program, and has a better claim to that name.
  // The identities of the ancestors above the family, nearest first. An ancestor that set the rank
  // in its own environment can be recognised only by its claim to that rank.
  std::vector<uint64_t> elders;
  // Set where the rank is a shell, which may run one command after another. It has the identities
  // of this process and of its ancestors that a shell has started, nearest first.
  std::vector<uint64_t> command;
  bool only_command_counts = false;  // MPI has given it its rank after all.
};

struct JoinedRun {
  std::filesystem::path folder;
  std::string stem;
  bool founded = false;  // True in one process of the run.
};

bool HasLaunch(const std::filesystem::path& log_directory, uint64_t launch_id);

// Makes the process's files, given their path less the suffix. It throws std::system_error, with
// EEXIST if the name is taken.
using CreateTrace = std::function<void(const std::string& stem)>;

// Creates this process's trace in the run of its launch, founding the run if it is the first.
//
// Processes agree on the folder without communicating: the first process to create the link
// .launches/<launch id>-0 chooses the folder's name. Launch ids can repeat, as ports and pids do.
// So a process that finds its own rank already there, or another number of ranks, moves on to
// <launch id>-1, as its peers will. With `launch_identity`, the rank counts as taken only if
// another family has it, and each later command of a family's shell gets a launch id of its own.
//
// Throws std::system_error or PlantedLink.
JoinedRun JoinRun(const std::filesystem::path& log_directory, ProcessInfo& process,
                  std::optional<LaunchIdentity> launch_identity, const CreateTrace& create);

}  // namespace libprof
