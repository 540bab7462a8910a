#include "preload/torch/session.h"

#include <dlfcn.h>
#include <unistd.h>

#include <charconv>

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/imports.h"
#include "preload/launch/identity.h"
#include "preload/process.h"
#include "preload/python/interpreter.h"
#include "preload/python/scripts.h"
#include "preload/torch/backends.h"
#include "preload/torch/communication.h"
#include "preload/torch/lines.h"
#include "preload/torch/phases.h"
#include "preload/torch/scopes.h"
#include "proto/settings.h"

namespace libprof::torch {
namespace {

using python::api;
using python::Object;

constexpr std::pair kOldestRelease(2U, 11U);

// These are used with the GIL held.
void* extension = nullptr;
std::string* unfit_release = nullptr;  // Never destroyed.
std::atomic<pid_t> worker_process = 0;

std::pair<uint32_t, uint32_t> ReleaseOf(std::string_view version) {
  std::pair<uint32_t, uint32_t> release;
  const char* const end = version.data() + version.size();
  const char* dot = std::from_chars(version.data(), end, release.first).ptr;
  if (dot != end) std::from_chars(dot + 1, end, release.second);
  return release;
}

bool AtExit(int status) noexcept {
  EndSteps();
  return EndCommunication(status);
}

// A worker that multiprocessing has forked ends with _exit, which runs no exit handler. A child of
// vfork shares our memory and must not end the trace, so the pid is checked.
[[noreturn]] void ExitAtOnce(int status) {
  if (getpid() == worker_process) process::EndEarly(status);
  _exit(status);
}

void WatchExit() {
  worker_process = getpid();
  const auto module = ModuleHolding(LookUp(RTLD_DEFAULT, "Py_IsInitialized"));
  if (!module) return;
  RedirectImports(*module, [](const Import& import) {
    return import.name == "_exit" ? reinterpret_cast<void*>(ExitAtOnce) : nullptr;
  });
}

// Only a process with a trace has anything to warn of.
void NoteUnfitRelease() {
  if (unfit_release != nullptr && process::HasTrace())
    process::AddNote({NoteInfo::Kind::kUnfitTorch, *unfit_release});
}

bool Hook(const std::string& version, std::string_view package) {
  process::SetFramework("PyTorch " + version, AtExit);
  Library library(extension);
  const bool fits =
      ReleaseOf(version) >= kOldestRelease && WrapScopes(library) && WrapBackends(library);
  if (fits) {
    LineFinder::SetUp(package);
    library.Install();
    WatchScopes(kTorchSetting.Checked() == "ops");
  } else {
    unfit_release = new std::string(version);
  }
  if (launch::IsStartedByTorchrun()) process::TraceOfActivities();
  NoteUnfitRelease();
  return fits;
}

// A Method that may run out of memory.
template <Object (*kCall)(Object arguments)>
Object Guarded(Object /*self*/, Object arguments) noexcept {
  const IoGuard io_guard;
  try {
    return kCall(arguments);
  } catch (const std::exception&) {
    log::WarnOnce("out of memory: part of PyTorch is not traced");
    return api().build("");
  }
}

Object HookMethod(Object arguments) {
  const char* version = nullptr;
  const char* package = nullptr;
  if (api().parse(arguments, "sy", &version, &package) == 0) return nullptr;
  return api().build("i", Hook(version, package) ? 1 : 0);
}

Object StartWorldMethod(Object arguments) {
  unsigned int rank = 0;
  unsigned int size = 0;
  if (api().parse(arguments, "II", &rank, &size) == 0) return nullptr;
  WatchExit();
  NoteUnfitRelease();
  if (unfit_release == nullptr) StartWorld(rank, size);
  return api().build("");
}

Object AddGroupMethod(Object arguments) {
  const char* backend = nullptr;
  const char* name = nullptr;
  const char* description = nullptr;
  const char* members = nullptr;
  int is_default = 0;
  GroupDescription group;
  if (api().parse(arguments, "sssIIps", &backend, &name, &description, &group.rank, &group.size,
                  &is_default, &members) == 0)
    return nullptr;
  group.backend = backend;
  group.name = name;
  group.description = description;
  group.is_default = is_default != 0;
  for (char* end = nullptr; *members != '\0'; members = end + 1)
    group.members.push_back(static_cast<int32_t>(std::strtol(members, &end, 10)));
  const void* object = TakeLastBackend();
  if (object != nullptr) AddGroup(object, group);
  return api().build("i", object != nullptr ? 1 : 0);
}

template <void (*kCall)() noexcept>
Object Plain(Object /*self*/, Object /*arguments*/) noexcept {
  kCall();
  return api().build("");
}

void BeginCompiling() noexcept { BeginPhase(Phase::kCompilation); }
void EndCompiling() noexcept { EndPhase(Phase::kCompilation); }

constexpr auto kMethods = std::to_array<python::Method>({{"hook", Guarded<HookMethod>},
                                                         {"start_world", Guarded<StartWorldMethod>},
                                                         {"add_group", Guarded<AddGroupMethod>},
                                                         {"end_world", Plain<EndWorld>},
                                                         {"begin_saving", Plain<BeginSaving>},
                                                         {"end_saving", Plain<EndSaving>},
                                                         {"begin_compiling", Plain<BeginCompiling>},
                                                         {"end_compiling", Plain<EndCompiling>}});

}  // namespace

// PyTorch's is a stub, whose whole work is to call this function of libtorch_python.
void OnExtension(void* library) noexcept {
  if (extension != nullptr || LookUp(library, "initModule") == nullptr ||
      LookUp(library, "THPVariableClass") == nullptr || kTorchSetting.Read() == "off")
    return;
  extension = library;
  python::Run(python::kTorchScript, kMethods);
}

}  // namespace libprof::torch
