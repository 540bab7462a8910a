#include "collector/provenance.h"

#include <algorithm>
#include <set>

#include "collector/host.h"
#include "proto/settings.h"

namespace libprof {
namespace {

constexpr size_t kMaxLibraries = 256;
constexpr size_t kMaxPackedRefsBytes = size_t{4} << 20;

// Empty for what is not a plain file, which might block.
std::string TextOfFile(const std::filesystem::path& path, size_t max_bytes = kMaxNameBytes) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) ? ReadSmallFile(path, max_bytes) : "";
}

// The rest of the file's first line. Empty if that does not start so.
std::string LineAfter(std::string_view start, const std::filesystem::path& path) {
  const std::string text = TextOfFile(path);
  return text.starts_with(start) ? text.substr(0, text.find('\n')).substr(start.size()) : "";
}

std::string CommitOf(const std::filesystem::path& store, const std::string& reference) {
  if (std::string loose = LineAfter("", store / reference); !loose.empty()) return loose;
  const std::string packed = TextOfFile(store / "packed-refs", kMaxPackedRefsBytes);
  const size_t end = packed.find(" " + reference + "\n");
  if (end == std::string::npos) return "";
  const size_t begin = packed.rfind('\n', end) + 1;
  return packed.substr(begin, end - begin);
}

}  // namespace

void AddLabels(ProcessInfo& process) {
  process.name = kNameSetting.Checked();
  process.tags = kTagsSetting.Checked();
  process.invocation = Environment(kInvocationVariable).substr(0, kMaxRunNameBytes);
}

// It reads git's files itself, since a process inside a job must not start another.
void AddCheckout(const std::filesystem::path& folder, ProcessInfo& process) {
  std::error_code ignored;
  std::filesystem::path top = folder;
  while (!std::filesystem::exists(top / ".git", ignored)) {
    if (!top.has_relative_path()) return;
    top = top.parent_path();
  }
  // In a worktree or a submodule it is a file that names the folder.
  const std::string elsewhere = LineAfter("gitdir: ", top / ".git");
  const std::filesystem::path own = top / (elsewhere.empty() ? ".git" : elsewhere);
  const std::string branch = LineAfter("ref: refs/heads/", own / "HEAD");
  const std::string commit =
      branch.empty() ? LineAfter("", own / "HEAD")
                     : CommitOf(own / LineAfter("", own / "commondir"), "refs/heads/" + branch);
  if ((commit.size() != 40 && commit.size() != 64) ||
      commit.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return;
  }
  process.git_commit = commit;
  process.git_branch = branch.substr(0, kMaxRunNameBytes);
}

void AddLibraries(std::string_view maps, ProcessInfo& process) {
  std::set<std::string_view> names;
  while (!maps.empty() && names.size() < kMaxLibraries) {
    const std::string_view line = maps.substr(0, maps.find('\n'));
    maps.remove_prefix(std::min(maps.size(), line.size() + 1));
    const std::string_view name = line.substr(line.rfind('/') + 1);
    if (name.starts_with("lib") && name.find(".so") != std::string_view::npos) names.insert(name);
  }
  process.libraries.assign(names.begin(), names.end());
}

}  // namespace libprof
