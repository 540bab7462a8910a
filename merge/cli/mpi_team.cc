#include "merge/cli/mpi_team.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <climits>
#include <fstream>
#include <numeric>

#include "collector/host.h"
#include "merge/base/error.h"
#include "merge/cli/console.h"
#include "proto/settings.h"

namespace libprof {
namespace {

constexpr const char* kMpiLibraryVariable = "LIBPROF_MPI_LIBRARY";

struct Launch {
  uint32_t rank = 0;
  uint32_t size = 0;
  std::vector<std::string> libraries;
};

// A rank's child has its variables too, and must not try to join its job.
bool ParentIsLauncher() {
  std::string name;
  std::ifstream(fmt::format("/proc/{}/comm", getppid())) >> name;
  return IsLauncher(name) || name == "orted" || name == "prted" || name == "slurmstepd" ||
         name.starts_with("hydra_") || name == "pmi_proxy";
}

std::optional<Launch> FindLaunch() {
  const std::vector<std::string> open_mpi{"libmpi.so.40"};
  const std::vector<std::string> mpich{"libmpich.so.12", "libmpi.so.12"};
  for (const auto& [rank, size, libraries] :
       {std::tuple("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", open_mpi),
        std::tuple("PMI_RANK", "PMI_SIZE", mpich),
        std::tuple("SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
                   std::getenv("PMIX_RANK") != nullptr ? open_mpi : mpich)}) {
    const std::optional<uint32_t> own = ParseNumber(Environment(rank), 0, INT_MAX);
    const std::optional<uint32_t> all = ParseNumber(Environment(size), 2, INT_MAX);
    if (!own || !all || !ParentIsLauncher()) continue;
    const std::string named(Environment(kMpiLibraryVariable));
    return Launch{*own, *all, named.empty() ? libraries : std::vector{named}};
  }
  return std::nullopt;
}

// MPICH's handles are ints and Open MPI's are pointers. A register holds either.
class MpiTeam final : public Team {
 public:
  // Throws an Error if the library is not that of the launch.
  MpiTeam(void* library, const Launch& launch) : library_(library) {
    if (void* world = dlsym(library, "ompi_mpi_comm_world")) {
      world_ = reinterpret_cast<uintptr_t>(world);
      byte_ = reinterpret_cast<uintptr_t>(dlsym(library, "ompi_mpi_byte"));
    }
    int size = 0;
    Call("PMPI_Init", nullptr, nullptr);
    Call("PMPI_Comm_size", world_, &size);
    if (static_cast<uint32_t>(size) != launch.size) {
      Call("PMPI_Finalize");
      throw Error("the MPI that was found does not work with this launcher");
    }
    Become(launch.rank, launch.size);
  }

  ~MpiTeam() override {
    try {
      if (size() > 1) ExchangeSizes(std::vector(size(), kFailed));
    } catch (const std::exception&) {
      return;
    }
  }

  std::vector<std::string> Exchange(std::vector<std::string> parcels) override {
    if (size() == 1) return parcels;
    std::vector<int64_t> sizes;
    std::string out;
    for (std::string& parcel : parcels) {
      sizes.push_back(std::ssize(parcel));
      out += std::exchange(parcel, {});
    }
    const Layout sent(sizes);
    const Layout received(ExchangeSizes(sizes));
    // Any member may find that it has too much.
    ExchangeSizes(std::vector<int64_t>(size()));
    std::string in(received.total, 0);
    Call("PMPI_Alltoallv", out.data(), sent.counts.data(), sent.offsets.data(), byte_, in.data(),
         received.counts.data(), received.offsets.data(), byte_, world_);
    for (uint32_t at = 0; at < size(); ++at)
      parcels[at] = in.substr(received.offsets[at], received.counts[at]);
    return parcels;
  }

  void Broadcast(std::string& bytes) override {
    constexpr size_t kPieceBytes = size_t{1} << 30;
    if (size() == 1) return;
    bytes.resize(ExchangeSizes(std::vector<int64_t>(size(), std::ssize(bytes)))[0]);
    for (size_t at = 0; at < bytes.size(); at += kPieceBytes)
      Call("PMPI_Bcast", &bytes[at], static_cast<int>(std::min(kPieceBytes, bytes.size() - at)),
           byte_, 0, world_);
  }

  void Disband() override {
    if (size() == 1) return;
    ExchangeSizes(std::vector<int64_t>(size()));
    const bool led = leads();
    Leave();
    if (!led) throw Dismissed();
  }

 private:
  static constexpr int64_t kFailed = -1;

  struct Layout {
    std::vector<int> counts;
    std::vector<int> offsets;
    int64_t total = 0;

    explicit Layout(const std::vector<int64_t>& sizes) {
      for (const int64_t size : sizes) {
        offsets.push_back(static_cast<int>(total));
        counts.push_back(static_cast<int>(size));
        total += size;
        if (total > INT_MAX)
          throw Error(
              "the processes would exchange more than 2 GiB at once.\nRun prof without mpirun.");
      }
    }
  };

  template <typename... Arguments>
  void Call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    if (function == nullptr || function(arguments...) != 0)
      throw Error(fmt::format("{} failed", name));
  }

  // Every step begins so, which is where the others learn of a failure.
  std::vector<int64_t> ExchangeSizes(const std::vector<int64_t>& own) {
    constexpr int kBytes = sizeof(int64_t);
    std::vector<int64_t> theirs(size());
    Call("PMPI_Alltoall", own.data(), kBytes, byte_, theirs.data(), kBytes, byte_, world_);
    if (std::ranges::count(theirs, kFailed) == 0) return theirs;
    Leave();
    throw Dismissed();
  }

  void Leave() {
    Become(0, 1);
    Call("PMPI_Finalize");
  }

  void* library_;
  uintptr_t world_ = 0x44000000;
  uintptr_t byte_ = 0x4c00010d;
};

void* LoadMpi(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL)) return library;
  }
  throw Error(fmt::format("{} cannot be loaded", ShellWord(names.back())));
}

}  // namespace

std::unique_ptr<Team> JoinTeam() {
  const std::optional<Launch> launch = FindLaunch();
  try {
    if (launch) return std::make_unique<MpiTeam>(LoadMpi(launch->libraries), *launch);
  } catch (const Error& error) {
    if (launch->rank != 0) throw Team::Dismissed();
    PrintWarnings(
        {fmt::format("{}, so one process does all the work.\nName the launcher's libmpi in {}.",
                     error.what(), kMpiLibraryVariable)});
  }
  return std::make_unique<Team>();
}

}  // namespace libprof
