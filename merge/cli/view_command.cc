// `prof view`.

#include <fmt/format.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "collector/host.h"
#include "merge/base/error.h"
#include "merge/base/programs.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/read/locate.h"
#include "merge/report/diagnostics.h"
#include "merge/timeline/timeline.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr uint16_t kUsualPort = 8791;

// `wanted` if it is free on loopback, and with 0 any port that is.
std::optional<uint16_t> FreePort(uint16_t wanted) {
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(wanted), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  const int reuse = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  const bool free = bind(fd, generic, size) == 0 && getsockname(fd, generic, &size) == 0;
  close(fd);
  return free ? std::optional(ntohs(address.sin_port)) : std::nullopt;
}

std::string UrlEncoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    const bool plain = std::isalnum(byte) != 0 || c == '-' || c == '_' || c == '.';
    encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

// A process that has not finished may have added to its buffers with no change to any file's time.
bool IsCurrent(const fs::path& timeline, const Run& run) {
  return fs::exists(timeline) && std::ranges::all_of(run.ranks, [&](const RankTrace& rank) {
           return rank.finished && fs::last_write_time(rank.path) <= fs::last_write_time(timeline);
         });
}

}  // namespace

int ViewCommand(const ViewOptions& options) {
  std::optional<uint16_t> port = FreePort(options.port.value_or(kUsualPort));
  if (!port && !options.port) port = FreePort(0);
  const std::optional<uint16_t> worker_port = FreePort(0);
  if (!port || !worker_port) {
    throw Error(fmt::format("cannot listen on port {} of localhost.\nName another with --port.",
                            options.port.value_or(kUsualPort)));
  }

  Session session = OpenRun(options.runs);
  const Run& run = session.run();
  const fs::path logs = LogDirectoryOf(run.folder);
  const fs::path timeline = TimelinePath(logs, run);
  const std::vector<fs::path> of_hosts = TimelinesOfHosts(timeline, run);
  // The timeline may be from fewer folders than are named now.
  if (options.runs.size() < 2 && IsCurrent(of_hosts.empty() ? timeline : of_hosts.front(), run)) {
    PrintWarnings(WarningsOf(run));
  } else {
    PrintMessage(Merge(session, {.per_host = !of_hosts.empty()}, timeline));
  }

  const std::optional<fs::path> xprof = FindXprof();
  if (!xprof) {
    throw Error(fmt::format(
        "XProf is not installed: there is no xprof on your PATH. No root is needed to install it:\n"
        "  python3 -m venv ~/xprof-env && ~/xprof-env/bin/pip install xprof\n"
        "  export PATH=$PATH:~/xprof-env/bin\n"
        "Or copy {} to a machine that has it.",
        Show(logs)));
  }
  PrintResult(fmt::format("open http://localhost:{}/?run={}&tag=trace_viewer@\n", *port,
                          UrlEncoded(run.id)));
  const passwd* user = getpwuid(getuid());
  PrintResult(fmt::format(
      "from another machine, first run there: ssh -N -L {0}:localhost:{0} {1}\n", *port,
      ShellWord((user != nullptr ? user->pw_name + std::string("@") : "") + HostName())));
  // Of its gRPC port. Login nodes are shared with the network.
  setenv("XPROF_WORKER_HOST", "127.0.0.1", 1);
  const int error = Become({*xprof, "--logdir", logs, "--port", std::to_string(*port),
                            "--grpc_port", std::to_string(*worker_port)});
  throw Error(fmt::format("cannot run {}: {}.\nInstall it again: pip install xprof", Show(*xprof),
                          std::generic_category().message(error)));
}

}  // namespace libprof
