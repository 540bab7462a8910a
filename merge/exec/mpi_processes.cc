#include "merge/exec/mpi_processes.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <fstream>
#include <map>
#include <numeric>

#include "collector/host.h"
#include "merge/base/error.h"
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
class MpiProcesses final : public Processes {
 public:
  // Throws an Error if the library is not that of the launch.
  MpiProcesses(void* library, const Launch& launch) : library_(library) {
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

  ~MpiProcesses() override {
    try {
      if (size() > 1) ExchangeSizes(std::vector(size(), kFailed));
    } catch (const std::exception&) {
      return;
    }
  }

  bool Exchange(std::vector<std::string>& buffers) override {
    if (size() == 1) return Processes::Exchange(buffers);
    std::vector<int64_t> sizes;
    std::string out;
    for (std::string& buffer : buffers) {
      sizes.push_back(std::ssize(buffer));
      out += std::exchange(buffer, {});
    }
    const Layout sent(sizes);
    const Sizes theirs = ExchangeSizes(sizes);
    if (theirs.most_for_any == 0) return false;
    const Layout received(theirs.for_us);
    // Another process may have found that it has too much.
    if (theirs.most_for_any > INT_MAX) ExchangeSizes(std::vector<int64_t>(size()));
    std::string in(received.total, 0);
    Call("PMPI_Alltoallv", out.data(), sent.counts.data(), sent.offsets.data(), byte_, in.data(),
         received.counts.data(), received.offsets.data(), byte_, world_);
    for (uint32_t at = 0; at < size(); ++at)
      buffers[at] = in.substr(received.offsets[at], received.counts[at]);
    return true;
  }

  void Broadcast(std::string& bytes, uint32_t from) override {
    constexpr size_t kPieceBytes = size_t{1} << 30;
    if (size() == 1) return;
    bytes.resize(ExchangeSizes(std::vector<int64_t>(size(), std::ssize(bytes))).for_us[from]);
    for (size_t at = 0; at < bytes.size(); at += kPieceBytes)
      Call("PMPI_Bcast", &bytes[at], static_cast<int>(std::min(kPieceBytes, bytes.size() - at)),
           byte_, static_cast<int>(from), world_);
  }

  void ReleaseWorkers() override {
    if (size() == 1) return;
    ExchangeSizes(std::vector<int64_t>(size()));
    const bool led = index() == 0;
    Leave();
    if (!led) throw WorkerExit();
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

  struct Sizes {
    std::vector<int64_t> for_us;
    int64_t most_for_any = 0;  // No process is sent more in all.
  };

  template <typename... Arguments>
  void Call(std::string_view name, Arguments... arguments) {
    void*& symbol = symbols_[name];
    if (symbol == nullptr) symbol = dlsym(library_, std::string(name).c_str());
    if (symbol == nullptr || reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...) != 0)
      throw Error(fmt::format("{} failed", name));
  }

  // Every call begins so, which is where the others learn of a failure.
  Sizes ExchangeSizes(const std::vector<int64_t>& own) {
    using Entry = std::array<int64_t, 2>;
    constexpr int kBytes = sizeof(Entry);
    const int64_t largest = std::ranges::max(own);
    std::vector<Entry> sent(size());
    std::ranges::transform(own, sent.begin(), [&](int64_t bytes) { return Entry{bytes, largest}; });
    std::vector<Entry> received(size());
    Call("PMPI_Alltoall", sent.data(), kBytes, byte_, received.data(), kBytes, byte_, world_);
    Sizes sizes;
    for (const auto& [bytes, their_largest] : received) {
      sizes.for_us.push_back(bytes);
      sizes.most_for_any += their_largest;
    }
    if (std::ranges::count(sizes.for_us, kFailed) == 0) return sizes;
    Leave();
    throw WorkerExit();
  }

  void Leave() {
    Become(0, 1);
    Call("PMPI_Finalize");
  }

  void* library_;
  std::map<std::string_view, void*> symbols_;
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

std::unique_ptr<Processes> JoinProcesses(std::vector<std::string>& warnings) {
  const std::optional<Launch> launch = FindLaunch();
  try {
    if (launch) return std::make_unique<MpiProcesses>(LoadMpi(launch->libraries), *launch);
  } catch (const Error& error) {
    if (launch->rank != 0) throw Processes::WorkerExit();
    warnings.push_back(
        fmt::format("{}, so one process does all the work.\nName the launcher's libmpi in {}.",
                    error.what(), kMpiLibraryVariable));
  }
  return std::make_unique<Processes>();
}

}  // namespace libprof
