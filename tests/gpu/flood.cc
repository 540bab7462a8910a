// Offers CUPTI's client launches and kernels: flood RECORDS PER_SECOND. It prints the seconds that
// this took, the processor's seconds in libprof's thread, and the peak memory in KiB.

#include <sys/resource.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "tests/gpu/double.h"

namespace {

using gpu_double::Now;

double WriterSeconds() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    double ns = 0;
    std::ifstream(task.path() / "comm") >> name;
    std::ifstream(task.path() / "schedstat") >> ns;
    if (name == "libprof-cuda") return ns / 1e9;
  }
  return 0;
}

}  // namespace

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  // Like a training step: a few hundred kernels with long names, each at a few sizes.
  auto& names = *new std::vector<std::string>;
  for (int i = 0; i < 200; ++i) {
    names.push_back("kernel_" + std::to_string(i) + std::string(100 + i, 'x'));
  }
  cuInit(0);
  const uint64_t records = std::stoull(argv[1]);
  const double per_second = std::stod(argv[2]);
  const uint64_t start = Now();
  gpu_double::Record call{.kind = CUPTI_ACTIVITY_KIND_RUNTIME,
                          .variant = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                          .thread = gpu_double::ThisThread()};
  gpu_double::Record kernel{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .stream = 7};
  uint64_t time = 0;
  for (uint32_t i = 0; i < records / 2; ++i, time += 30) {
    if (i % 1024 == 0) {
      gpu_double::SleepUntil(start + static_cast<uint64_t>(2e9 * i / per_second));
      time = Now() - 50'000;
    }
    call.correlation = kernel.correlation = i + 1;
    call.begin = time;
    call.end = kernel.begin = time + 10;
    kernel.end = time + 30;
    kernel.name = names[i % names.size()].c_str();
    kernel.grid[0] = 1 << i / names.size() % 3;
    gpu_double::Emit(call);
    gpu_double::Emit(kernel);
  }
  const double seconds = static_cast<double>(Now() - start) / 1e9;
  gpu_double::SleepUntil(Now() + 600'000'000);  // For the rest to be written.
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("%f %f %ld\n", seconds, WriterSeconds(), usage.ru_maxrss);
}
