#include "merge/read/process_message.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/read/appendix.h"
#include "merge/read/messages.h"
#include "proto/secrets.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

bool FindInEnding(const File& file, pb::Process& process) {
  FrameScanner scanner(file);
  const std::optional<Appendix> appendix = FindAppendix(file);
  const uint64_t end = appendix ? appendix->segments : scanner.size();
  scanner.SkipTo(end - std::min<uint64_t>(end, kMaxFrameBytes));
  while (const std::optional<FrameView> frame = scanner.Next()) {
    pb::Ending ending;
    if (frame->kind == FrameKind::kEnding && Parse(frame->message, ending) &&
        ending.has_process()) {
      process = ending.process();
      return true;
    }
  }
  return false;
}

ProcessInfo FromMessage(const pb::Process& message) {
  std::vector<std::string> command(message.command().begin(), message.command().end());
  if (!message.keeps_secrets()) command = MaskSecrets(std::move(command));
  return {.id = message.id(),
          .launch_id = message.launch_id(),
          .rank = message.rank(),
          .world_size = message.world_size(),
          .host = message.host(),
          .pid = message.pid(),
          .command = std::move(command),
          .mpi_library = message.mpi_library(),
          .mpi_abi = message.mpi_abi(),
          .clock_domain = message.clock_domain(),
          .start = libprof::FromMessage(message.start()),
          .start_unix_ns = message.start_unix_ns(),
          .world = message.world(),
          .mpi_alone = message.mpi_alone(),
          .gpu_unavailable = message.gpu_unavailable(),
          .ancestors = message.ancestors(),
          .age_ns = message.age_ns(),
          .traced_ranks = message.traced_ranks(),
          .has_window = message.has_window(),
          .size_limit = message.size_limit(),
          .summary_mode = message.summary_mode(),
          .name = message.name(),
          .tags = message.tags(),
          .invocation = message.invocation(),
          .git_commit = message.git_commit(),
          .git_branch = message.git_branch(),
          .libraries = {message.libraries().begin(), message.libraries().end()},
          .from_outside = message.from_outside(),
          .keeps_secrets = message.keeps_secrets(),
          .framework = message.framework()};
}

}  // namespace

TraceStart ReadStartOfTrace(const fs::path& path, const File& file, std::string_view spare) {
  const bool has_header = ReadVersion(path, file).has_value();
  const std::optional<FrameView> none;
  FrameScanner scanner(file);
  // A large file of another kind is not searched for frames.
  const std::optional<FrameView> frame = has_header || scanner.IsAtFrame() ? scanner.Next() : none;
  if (!has_header && !frame) {
    throw Error(Show(path) + (file.Size() == 0 ? " is empty" : " is not a libprof trace"));
  }
  pb::Process message;
  const bool found =
      (frame && frame->kind == FrameKind::kProcess && Parse(frame->message, message)) ||
      FindInEnding(file, message) || Parse(spare, message);
  if (!found || message.rank() >= message.world_size()) {
    throw Error(Show(path) + " is damaged at its start, which says whose trace it is");
  }
  if (message.world_size() > kMaxRanks) {
    throw Error(fmt::format("{} is from a job of {} ranks, and the limit is {}", Show(path),
                            Count(message.world_size()), Count(kMaxRanks)));
  }
  if (message.host().size() > kMaxNameBytes) {
    throw Error(
        fmt::format("{} has a host name past the limit of {}", Show(path), Size(kMaxNameBytes)));
  }
  return {FromMessage(message), !has_header};
}

std::optional<ProcessInfo> PeekProcess(const fs::path& path) {
  try {
    return ReadStartOfTrace(path, File::OpenToRead(path), "").process;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace libprof
