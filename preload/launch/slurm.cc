#include "preload/launch/slurm.h"

#include <dlfcn.h>
#include <getopt.h>
#include <strings.h>
#include <unistd.h>

#include <cstring>
#include <optional>

#include "collector/host.h"
#include "preload/imports.h"
#include "preload/modules.h"

namespace libprof::launch {
namespace {

const Variables* slurm_variables = nullptr;  // Set before the hook, and never destroyed.

// As srun splits it: a comma between quotes is part of an item, and quotes around one are not.
Words ItemsOf(std::string_view list) {
  Words items(1);
  char quote = 0;
  for (const char c : list) {
    if (quote != 0 ? c == quote : c == '"' || c == '\'') quote = quote != 0 ? '\0' : c;
    if (c == ',' && quote == 0) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  for (std::string& item : items) {
    if (item.size() > 1 && item.front() == item.back() && (item[0] == '"' || item[0] == '\''))
      item = item.substr(1, item.size() - 2);
  }
  return items;
}

bool HasKeyword(const Words& items, const char* keyword) {
  return std::ranges::any_of(
      items, [&](const std::string& item) { return strcasecmp(item.c_str(), keyword) == 0; });
}

std::optional<std::string> ValueIn(const Words& items, const std::string& name) {
  std::optional<std::string> value;
  for (const std::string& item : items) {
    if (item.starts_with(name + "=")) value = item.substr(name.size() + 1);
  }
  return value;
}

int ReadOption(int count, char* const* words, const char* letters, const option* options,
               int* index) noexcept {
  const int found = getopt_long(count, words, letters, options, index);
  for (const option* known = options; known != nullptr && known->name != nullptr; ++known) {
    if (known->val != found || optarg == nullptr || std::strcmp(known->name, "export") != 0)
      continue;
    if (char* extended = strdup(ExtendedExport(optarg, *slurm_variables).c_str()))
      optarg = extended;
  }
  return found;
}

}  // namespace

std::string ExtendedExport(const std::string& list, const Variables& variables) {
  const Words items = ItemsOf(list);
  const bool has_all = HasKeyword(items, "ALL");
  const bool has_none = HasKeyword(items, "NONE") || HasKeyword(items, "NIL");
  // With others beside it, that word is srun's to refuse.
  if (has_none && items.size() > 1) return list;
  std::string extended = has_none ? "" : list;
  for (const Variable& variable : variables) {
    const std::optional<std::string> given = ValueIn(items, variable.name);
    if (has_all) {
      if (given && variable.is_ours)
        setenv(variable.name.c_str(), variable.Extended(*given).c_str(), 1);
      continue;
    }
    // Of two items of one name, the later counts.
    if (given ? variable.Extended(*given) == *given : Has(items, variable.name)) continue;
    extended += (extended.empty() ? "" : ",") + variable.name;
    if (given) extended += "=" + variable.Extended(*given);
  }
  return extended;
}

bool IsSlurmLauncher() {
  if (LookUp(RTLD_DEFAULT, "slurm_job_step_create") == nullptr) return false;
  return LookUp(RTLD_DEFAULT, "create_srun_job") != nullptr ||
         FileName(ProgramOf(getpid())) == "srun";
}

void ForwardBySlurm(Variables variables) {
  slurm_variables = new Variables(std::move(variables));
  for (const char* name : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"}) {
    const std::string list = Environment(name);
    if (!list.empty()) setenv(name, ExtendedExport(list, *slurm_variables).c_str(), 1);
  }
  if (RedirectEverywhere("getopt_long", reinterpret_cast<void*>(ReadOption))) return;
  WarnOfUnforwarded("this release of srun is not known",
                    "If you use --export, name LD_PRELOAD and LIBPROF_DIR there.");
}

}  // namespace libprof::launch
