#include "preload/launch/mvapich.h"

#include <optional>

#include "proto/format.h"
#include "proto/text.h"
#include "proto/values.h"

namespace libprof::launch {
namespace {

bool IsAssignment(const std::string& word) { return word.find('=') != std::string::npos; }

// Where they start. Nothing after an option that is not known, or -config, which has no program.
std::optional<size_t> FindAssignments(const Words& words) {
  const Words flags = Split("rsh ssh debug xterm show tv legacy fastssh export export-all", " ");
  const Words with_value = Split("np n ppn hostfile launcher paramfile sg sparehosts", " ");
  std::optional<uint32_t> ranks;
  bool lists_hosts = true;
  size_t at = 1;
  for (; at < words.size() && words[at].starts_with('-'); ++at) {
    const std::string name = words[at].substr(words[at].starts_with("--") ? 2 : 1);
    if (Has(flags, name)) continue;
    if (!Has(with_value, name) || ++at == words.size()) return std::nullopt;
    if (name == "np" || name == "n") ranks = ParseNumber(words[at], 1, kMaxRanks);
    lists_hosts = lists_hosts && name != "hostfile" && name != "ppn";
  }
  if (!ranks || at == words.size()) return std::nullopt;
  // The launcher's own rule. Otherwise the hosts are the batch system's.
  lists_hosts = lists_hosts && !IsAssignment(words[at]) && words.size() - at > *ranks;
  return lists_hosts ? at + *ranks : at;
}

}  // namespace

void ForwardByMvapich(Words& words, const Variables& variables) {
  constexpr std::string_view kRemedy = "Add mpirun_rsh's option -export.";
  const bool exports_all = std::ranges::any_of(
      words, [](const std::string& word) { return word == "-export" || word == "-export-all"; });
  const std::optional<size_t> begin = FindAssignments(words);
  if (!begin) {
    if (!exports_all) WarnOfUnforwarded("the program cannot be told among its words", kRemedy);
    return;
  }
  Words changed = words;
  for (const Variable& variable : variables) {
    const auto first = changed.begin() + static_cast<ptrdiff_t>(*begin);
    const auto last = std::find_if_not(first, changed.end(), IsAssignment);
    const std::string start = variable.name + "=";
    const auto given =
        std::find_if(first, last, [&](const std::string& word) { return word.starts_with(start); });
    const std::string added = given != last ? variable.entry : variable.value;
    // A value goes unquoted through a remote shell, and is cut at an '='.
    if (!added.empty() && (ShellWord(added) != added || IsAssignment(added))) {
      if (exports_all) continue;
      return WarnOfUnforwarded("mpirun_rsh cannot pass the value of " + variable.name, kRemedy);
    }
    if (given != last) {
      *given = start + variable.Extended(given->substr(start.size()));
    } else {
      changed.insert(first, start + variable.value);
    }
  }
  words = std::move(changed);
}

}  // namespace libprof::launch
