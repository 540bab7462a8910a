#include "preload/launch/open_mpi.h"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "preload/imports.h"
#include "preload/modules.h"

namespace libprof::launch {
namespace {

const Variables* open_mpi_variables = nullptr;  // Set before any hook, and never destroyed.

// Open MPI frees these texts and arrays, so they are malloc's. Where that fails, one stays as it
// was.
void Replace(char*& text, const std::string& by) {
  if (char* copy = strdup(by.c_str())) std::free(std::exchange(text, copy));
}

void AddTo(char**& environment, const Variable& variable) {
  const std::string start = variable.name + "=";
  size_t count = 0;
  for (; environment != nullptr && environment[count] != nullptr; ++count) {
    char*& given = environment[count];
    if (std::string_view(given).starts_with(start))
      return Replace(given, start + variable.Extended(given + start.size()));
  }
  auto* longer = static_cast<char**>(std::realloc(environment, (count + 2) * sizeof(char*)));
  if (longer == nullptr) return;
  environment = longer;
  environment[count] = environment[count + 1] = nullptr;
  Replace(environment[count], start + variable.value);
}

// Versions 3 and 4 make a program's environment by a function that they call through a table.
using ParseEnvironment = int (*)(char* path, void* line, char** own, char*** made);
ParseEnvironment parse_environment = nullptr;

int ParseAndAdd(char* path, void* line, char** own, char*** made) noexcept {
  const int result = parse_environment(path, line, own, made);
  auto* for_spawns = static_cast<char***>(LookUp(RTLD_DEFAULT, "orte_forwarded_envars"));
  for (const Variable& variable : *open_mpi_variables) {
    if (result == 0) AddTo(*made, variable);
    if (result == 0 && for_spawns != nullptr) AddTo(*for_spawns, variable);
  }
  return result;
}

bool HookOrte() {
  constexpr size_t kFirstEntries = 5;
  auto* table = static_cast<void**>(LookUp(RTLD_DEFAULT, "orte_schizo"));
  void* parse = LookUp(RTLD_DEFAULT, "orte_schizo_base_parse_env");
  // In version 2, which lacks this one, the function has other parameters.
  if (table == nullptr || LookUp(RTLD_DEFAULT, "orte_schizo_base_setup_app") == nullptr)
    return false;
  const std::span entries(table, kFirstEntries);
  const auto entry = std::ranges::find(entries, parse);
  if (parse == nullptr || entry == entries.end()) return false;
  parse_environment = reinterpret_cast<ParseEnvironment>(parse);
  *entry = reinterpret_cast<void*>(ParseAndAdd);
  return true;
}

// From version 5 the launcher hands its programs to PMIx, whose standard fixes these layouts.
struct PmixInfo {
  std::array<char, 512> key;
  uint32_t flags;
  alignas(void*) uint16_t type;
  // As a pmix_envar_t, if the type is that.
  char* name;
  char* value;
  char separator;
};
static_assert(sizeof(PmixInfo) == 552);

struct PmixApp {
  char* command;
  char** arguments;
  char** environment;
  char* folder;
  int processes;
  PmixInfo* infos;
  size_t info_count;
};

// These are applied after the environment.
void ExtendSettings(std::span<PmixInfo> infos, const Variable& variable) {
  constexpr uint16_t kEnvar = 46;
  for (PmixInfo& info : infos) {
    if (info.type == kEnvar && std::string_view(info.key.data()) == "pmix.envar.set" &&
        info.name != nullptr && info.name == variable.name && info.value != nullptr) {
      Replace(info.value, variable.Extended(info.value));
    }
  }
}

void AddToJob(std::span<PmixInfo> infos, std::span<PmixApp> apps) noexcept {
  for (const Variable& variable : *open_mpi_variables) {
    ExtendSettings(infos, variable);
    for (PmixApp& app : apps) {
      ExtendSettings({app.infos, app.info_count}, variable);
      AddTo(app.environment, variable);
    }
  }
}

template <typename... Rest>
struct SpawnHook {
  static inline int (*next_)(PmixInfo*, size_t, PmixApp*, size_t, Rest...) = nullptr;

  static int Spawn(PmixInfo* infos, size_t info_count, PmixApp* apps, size_t app_count,
                   Rest... rest) {
    AddToJob({infos, info_count}, {apps, app_count});
    return next_(infos, info_count, apps, app_count, rest...);
  }

  static bool Install(const char* name) {
    next_ = reinterpret_cast<decltype(next_)>(LookUp(RTLD_DEFAULT, name));
    return next_ != nullptr && RedirectEverywhere(name, reinterpret_cast<void*>(Spawn));
  }
};

bool HookPmix() {
  const bool blocking = SpawnHook<char*>::Install("PMIx_Spawn");
  return SpawnHook<void*, void*>::Install("PMIx_Spawn_nb") || blocking;
}

bool Links(const char* symbol) { return LookUp(RTLD_DEFAULT, symbol) != nullptr; }

}  // namespace

// Programs and preloaded tools link to the run-time library of version 4 too. The mpirun of version
// 5 only starts prterun.
bool IsOpenMpiLauncher() {
  return Links("prte_init_util") ||
         (Links("orte_submit_init") && ProgramImports("orte_submit_init"));
}

void ForwardByOpenMpi(Variables variables) {
  open_mpi_variables = new Variables(std::move(variables));
  if (Links("prte_init_util") ? HookPmix() : HookOrte()) return;
  WarnOfUnforwarded("this release of Open MPI is not known", "Add `-x LD_PRELOAD -x LIBPROF_DIR`.");
}

}  // namespace libprof::launch
