#include "merge/doctor/inventory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <set>

#include "merge/base/programs.h"
#include "merge/doctor/child.h"
#include "merge/doctor/library.h"
#include "merge/model/run.h"
#include "merge/read/load_run.h"
#include "merge/read/locate.h"
#include "proto/cupti_search.h"
#include "proto/settings.h"

namespace libprof::doctor {
namespace {

namespace fs = std::filesystem;
using State = Finding::State;

Finding Probe(std::string subject, const std::function<std::string()>& work,
              std::string_view remedy) {
  const Outcome outcome = Isolated(work);
  if (outcome.succeeded) return {std::move(subject), State::kGood, outcome.text};
  return {std::move(subject), State::kMissing, fmt::format("{}\n{}", outcome.text, remedy)};
}

// The library itself says which clock it takes, in a trace.
void FindLibraryAndClock(std::vector<Finding>& findings) {
  const TrialRun trial("wake", {{kCuptiSetting.variable, "off"}});
  try {
    if (!trial.outcome().succeeded) throw Error(trial.outcome().text);
    const Run run = LoadRun(LocateRun({trial.folder()}));
    findings.push_back(
        {"libprof", State::kGood, fmt::format("{} at {}", LIBPROF_VERSION, Show(FindLibrary()))});
    findings.push_back(
        {"clock", State::kGood,
         run.ranks.front().process.clock_domain.starts_with("counter")
             ? "the cycle counter"
             : "CLOCK_MONOTONIC, which costs more a call than the cycle counter\nThat is used on "
               "x86-64 where the kernel trusts it, unless LIBPROF_CLOCK=system."});
  } catch (const Error& error) {
    findings.push_back(
        {"libprof", State::kFailed, fmt::format("it left no trace of a trial: {}", error.what())});
  }
}

std::string DescribeMpi(const std::string& name) {
  const Library mpi(name);
  std::string version(size_t{16} << 10, '\0');
  int length = 0;
  mpi.Require("MPI_Get_library_version", version.data(), &length);
  version.resize(version.find_first_of(std::string_view("\n,\0", 3)));
  std::ranges::replace(version, '\t', ' ');
  return fmt::format("{} at {}", version, Show(fs::canonical(mpi.Path())));
}

// By the names of the three interfaces that libprof knows.
Finding FindMpi() {
  std::vector<fs::path> folders{""};
  if (const std::optional<fs::path> launcher = FindProgram("mpirun")) {
    const fs::path prefix = fs::canonical(*launcher).parent_path().parent_path();
    folders.insert(folders.end(), {prefix / "lib", prefix / "lib64", prefix / "lib/release"});
  }
  std::set<std::string> found;
  for (const fs::path& folder : folders) {
    for (const char* name : {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12",
                             "libmpi_abi.so.0", "libmpi_abi.so.1"}) {
      const Outcome outcome = Isolated([&] { return DescribeMpi(folder / name); });
      if (outcome.succeeded) found.insert(outcome.text);
    }
  }
  if (!found.empty()) return {"MPI", State::kGood, fmt::format("{}", fmt::join(found, "\n"))};
  return {"MPI", State::kMissing,
          "no library is on the loader's path or beside mpirun; a program may still bring its "
          "own\nLoad your cluster's MPI module, or: pip install mpich"};
}

std::string DescribeDriver() {
  const Library cuda("libcuda.so.1");
  int version = 0;
  int devices = 0;
  cuda.Require("cuInit", 0U);
  cuda.Require("cuDriverGetVersion", &version);
  cuda.Require("cuDeviceGetCount", &devices);
  if (devices == 0) throw Error("the driver shows no GPU");
  std::string text =
      fmt::format("{}.{} is the newest CUDA that it runs", version / 1000, version % 1000 / 10);
  for (int ordinal = 0; ordinal < devices; ++ordinal) {
    int device = 0;
    std::array<char, 256> name{};
    cuda.Require("cuDeviceGet", &device, ordinal);
    cuda.Require("cuDeviceGetName", name.data(), int{name.size() - 1}, device);
    text += fmt::format("\nGPU {}: {}", ordinal, name.data());
  }
  return text;
}

// With no driver nothing of CUPTI's is called, since some releases then crash.
std::string DescribeCupti(bool has_driver) {
  int driver = kNewestCuda * 1000;
  if (has_driver) Library("libcuda.so.1").Require("cuDriverGetVersion", &driver);
  std::string failure = fmt::format("the driver is older than CUDA {}", kOldestCuda);
  for (const std::string& candidate : CuptiCandidates(driver / 1000, {})) {
    std::optional<Library> cupti;
    try {
      cupti.emplace(candidate);
    } catch (const Error& error) {
      failure = error.what();
      continue;
    }
    if (!has_driver) return Show(cupti->Path()) + ", not tried without a driver";
    uint32_t version = 0;
    cupti->Require("cuptiGetVersion", &version);
    const int major = CudaOfCupti(version);
    if (major < kOldestCuda || major > kNewestCuda) {
      throw Error(fmt::format("{} has version {}, and libprof reads that of CUDA {} to {}",
                              Show(cupti->Path()), version, kOldestCuda, kNewestCuda));
    }
    return fmt::format(
        "of CUDA {} at {}{}", major, Show(cupti->Path()),
        version == kUnstableCupti ? fmt::format("\nBut {}", kUnstableCuptiWords) : "");
  }
  throw Error(failure);
}

std::string DescribeNccl() {
  const Library nccl("libnccl.so.2");
  int version = 0;
  nccl.Require("ncclGetVersion", &version);
  const int minor = version % 10'000 / 100;
  const char* route = "Its operations are not matched across ranks, which needs 2.25.";
  if (version >= 22'500) route = "It is traced through its NVTX ranges; the plugin needs 2.27.";
  if (version >= 22'700) route = "It is traced through its profiler plugin.";
  return fmt::format("{}.{}.{} at {}\n{}", version / 10'000, minor, version % 100,
                     Show(nccl.Path()), route);
}

std::string DescribeNvml() {
  const Library nvml("libnvidia-ml.so.1");
  std::array<char, 96> version{};
  nvml.Require("nvmlInit_v2");
  nvml.Require("nvmlSystemGetDriverVersion", version.data(), unsigned{version.size() - 1});
  return fmt::format("of driver {} at {}", version.data(), Show(nvml.Path()));
}

Finding FindXprof() {
  if (const std::optional<fs::path> xprof = libprof::FindXprof()) {
    return {"XProf", State::kGood, Show(*xprof)};
  }
  return {"XProf", State::kMissing,
          "there is no xprof on your PATH; only the timeline needs it\npython3 -m venv ~/xprof-env "
          "&& ~/xprof-env/bin/pip install xprof, and add its bin to PATH"};
}

}  // namespace

Inventory TakeInventory() {
  constexpr std::string_view kOnGpuNode =
      "It comes with NVIDIA's driver. Run this on a GPU node, inside a job if need be.";
  Inventory inventory;
  std::vector<Finding>& findings = inventory.findings;
  FindLibraryAndClock(findings);
  findings.push_back(FindMpi());
  findings.push_back(Probe("CUDA driver", DescribeDriver, kOnGpuNode));
  inventory.has_gpu = findings.back().state == State::kGood;
  findings.push_back(Probe(
      "CUPTI", [&] { return DescribeCupti(inventory.has_gpu); },
      "Load your cluster's CUDA module, or pip install nvidia-cuda-cupti (nvidia-cuda-cupti-cu12 "
      "for CUDA 12), or name the file in LIBPROF_CUPTI_LIBRARY."));
  findings.push_back(Probe("NCCL", DescribeNccl,
                           "A program may still bring its own, as PyTorch does. For --gpu: pip "
                           "install nvidia-nccl-cu13, and add its lib to LD_LIBRARY_PATH."));
  findings.push_back(Probe("NVML", DescribeNvml, kOnGpuNode));
  findings.push_back(FindXprof());
  for (const char* variable : InjectionVariables()) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0' || fs::path(value).filename() == "libprof.so") continue;
    findings.push_back(
        {variable, State::kFailed,
         fmt::format("it names another tool, {}\nUnset it to let libprof in.", Show(value))});
  }
  return inventory;
}

}  // namespace libprof::doctor
