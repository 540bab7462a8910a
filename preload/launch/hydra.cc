#include "preload/launch/hydra.h"

#include <link.h>
#include <unistd.h>

#include <optional>
#include <span>

#include "collector/host.h"
#include "preload/imports.h"
#include "preload/modules.h"
#include "proto/text.h"

namespace libprof::launch {
namespace {

// Of MPICH's and Intel's. Each takes one dash or two.
constexpr std::string_view kHydraFlags =
    "genvnone genvall envnone envall enable-x disable-x verbose v debug l prepend-rank profile "
    "print-all-exitcodes print-rank-map disable-auto-cleanup enable-hostname-propagation "
    "disable-hostname-propagation pmi-port ordered-output nolocal rr";
constexpr std::string_view kHydraOptionsWithValue =
    "n np f hostfile machinefile machine machines machinelist host hosts hostlist ppn perhost grr "
    "wdir gwdir path gpath configfile genvlist envlist genvexcl envexcl launcher launcher-exec "
    "bootstrap bootstrap-exec rmk topolib bind-to binding map-by membind demux iface nameserver "
    "localhost usize order-nodes prepend-pattern outfile outfile-pattern errfile errfile-pattern "
    "output-from skip-launch-node gpus-per-proc s";

// Without its dashes and any value. Empty for other words.
std::string_view NameOf(std::string_view word) {
  if (!word.starts_with('-')) return "";
  word.remove_prefix(word.starts_with("--") ? 2 : 1);
  return word.substr(0, word.find('='));
}

// Any word counts, also one of the program's: passing our variables once more does no harm.
bool MayRestrict(const Words& words) {
  const Words restricting =
      Split("genvnone envnone genvlist envlist genvexcl envexcl configfile", " ");
  return !Environment("HYDRA_ENV").empty() || !Environment("HYDRA_CONFIG_FILE").empty() ||
         access((Environment("HOME") + "/.mpiexec.hydra.conf").c_str(), F_OK) == 0 ||
         std::ranges::any_of(
             words, [&](const std::string& word) { return Has(restricting, NameOf(word)); });
}

// -genv NAME VALUE, where either gap may be an '='. Returns the index of its last word.
size_t ExtendAssignment(Words& words, size_t at, const Variables& variables) {
  size_t begin = words[at].find('=') + 1;
  if (begin == 0 && ++at == words.size()) return at;
  const size_t equals = words[at].find('=', begin);
  const std::string name = words[at].substr(begin, equals - begin);
  begin = equals + 1;
  if (begin == 0 && ++at == words.size()) return at;
  const auto variable = std::ranges::find(variables, name, &Variable::name);
  if (variable != variables.end())
    words[at] = words[at].substr(0, begin) + variable->Extended(words[at].substr(begin));
  return at;
}

// Returns an option that may or may not take the word after it, if a preload is named after that.
std::optional<std::string> ExtendAssignments(Words& words, const Variables& variables) {
  const Words flags = Split(kHydraFlags, " ");
  const Words with_value = Split(kHydraOptionsWithValue, " ");
  std::optional<std::string> doubt;
  for (size_t at = 1; at < words.size(); ++at) {
    const std::string word = words[at];
    const std::string_view name = NameOf(word);
    const bool is_whole = word.find('=') != std::string::npos || Has(flags, name);
    if (name == "genv" || name == "env") {
      at = ExtendAssignment(words, at, variables);
    } else if (!is_whole && Has(with_value, name)) {
      ++at;
    } else if (name.empty() ||
               !(is_whole || (at + 1 < words.size() && words[at + 1].starts_with('-')))) {
      // The rest, up to the next program's options, may be the program's.
      for (; at < words.size() && words[at] != ":"; ++at) {
        if (!name.empty() && words[at].find("LD_PRELOAD") != std::string::npos) doubt = word;
      }
    }
  }
  return doubt;
}

// The name of the helper that it starts on each host.
int NamesProxy(dl_phdr_info* program, size_t /*size*/, void* /*context*/) {
  constexpr size_t kMaxBytes = size_t{8} << 20;
  for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_R) == 0 || segment.p_filesz > kMaxBytes)
      continue;
    const std::string_view bytes(
        reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr), segment.p_filesz);
    if (bytes.find("hydra_pmi_proxy") != std::string_view::npos &&
        bytes.find("genvnone") != std::string_view::npos) {
      return 1;
    }
  }
  return -1;  // The program is the first module.
}

}  // namespace

bool IsHydra(const Words& words) {
  const Words telling =
      Split("n np genv env genvnone envnone genvlist envlist configfile wdir", " ");
  const bool may_be = std::ranges::any_of(
      words, [&](const std::string& word) { return Has(telling, NameOf(word)); });
  if (!may_be && words[0].find("mpi") == std::string::npos) return false;
  if (FileName(ProgramOf(getpid())) == "mpiexec.hydra") return true;
  // Searching a program reads all of it, so it must at least start processes and listen for them.
  return ProgramImports("listen") && ProgramImports("execvp") &&
         dl_iterate_phdr(NamesProxy, nullptr) > 0;
}

void ForwardByHydra(Words& words, const Variables& variables) {
  if (const std::optional<std::string> option = ExtendAssignments(words, variables)) {
    WarnOfUnforwarded("it names LD_PRELOAD after " + ShellWord(*option) + ", which is not known",
                      "If that sets the ranks' own, add libprof.so to its value.");
  }
  if (!MayRestrict(words)) return;
  // Of two for one name the later counts, which is the user's.
  for (const Variable& variable : variables)
    words.insert(words.begin() + 1, {"-genv", variable.name, variable.value});
}

}  // namespace libprof::launch
