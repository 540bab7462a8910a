#include "preload/mpi/library.h"

#include <algorithm>
#include <numeric>

#include "preload/mpi/symbols.h"
#include "proto/events.h"

namespace libprof::mpi {
namespace {

template <typename Pointer>
bool Bind(Pointer& pointer, const char* name) {
  pointer = reinterpret_cast<Pointer>(FindNext(name));
  return pointer != nullptr;
}

template <typename Query, typename... Arguments>
int Ask(Query query, Arguments... arguments) {
  int answer = 0;
  query(arguments..., &answer);
  return answer;
}

std::string LibraryVersion() {
  int (*get_version)(char*, int*) = nullptr;
  if (!Bind(get_version, "PMPI_Get_library_version")) return "";
  std::string text(8192 + 1, '\0');  // The largest MPI_MAX_LIBRARY_VERSION_STRING, terminated.
  Ask(get_version, text.data());
  return text.substr(0, text.find('\0'));
}

std::string FirstLine(const std::string& text) {
  std::string line = text.substr(0, text.find('\n'));
  std::ranges::replace(line, '\t', ' ');
  line.erase(
      std::unique(line.begin(), line.end(), [](char a, char b) { return a == ' ' && a == b; }),
      line.end());
  return line;
}

// A library of the standard ABI names its maker too, but has other handles than the maker's own.
bool HasStandardAbi() {
  int (*get_version)(int*, int*) = nullptr;
  int major = -1;
  if (Bind(get_version, "PMPI_Abi_get_version")) Ask(get_version, &major);
  return major >= 1;
}

std::optional<Abi> DetectAbi(const std::string& version) {
  if (HasStandardAbi()) return std::nullopt;
  if (void* world = FindVariable("ompi_mpi_comm_world")) {
    Abi abi = kOpenMpiAbi;
    abi.comm_world = reinterpret_cast<Handle>(world);
    abi.comm_self = reinterpret_cast<Handle>(FindVariable("ompi_mpi_comm_self"));
    abi.comm_null = reinterpret_cast<Handle>(FindVariable("ompi_mpi_comm_null"));
    return abi;
  }
  for (const char* maker : {"MPICH", "Intel(R) MPI", "MVAPICH"}) {
    if (version.find(maker) != std::string::npos) return kMpichAbi;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Library> Library::Detect(std::string& version) {
  const std::string full_version = LibraryVersion();
  version = FirstLine(full_version);
  const std::optional<Abi> abi = DetectAbi(full_version);
  Library library;
  if (!abi || !library.FindQueries()) return std::nullopt;
  library.abi_ = *abi;
  return library;
}

bool Library::FindQueries() noexcept {
  return Bind(type_size_, "PMPI_Type_size_x") && Bind(comm_rank_, "PMPI_Comm_rank") &&
         Bind(comm_size_, "PMPI_Comm_size") && Bind(comm_test_inter_, "PMPI_Comm_test_inter") &&
         Bind(comm_remote_size_, "PMPI_Comm_remote_size") && Bind(comm_group_, "PMPI_Comm_group") &&
         Bind(comm_remote_group_, "PMPI_Comm_remote_group") &&
         Bind(group_size_, "PMPI_Group_size") &&
         Bind(group_translate_ranks_, "PMPI_Group_translate_ranks") &&
         Bind(request_get_status_, "PMPI_Request_get_status") &&
         Bind(group_free_, "PMPI_Group_free") && Bind(error_class_, "PMPI_Error_class") &&
         Bind(initialized_, "PMPI_Initialized") && Bind(finalized_, "PMPI_Finalized") &&
         Bind(query_thread_, "PMPI_Query_thread");
}

bool Library::IsRunning() const noexcept { return Ask(initialized_) != 0 && Ask(finalized_) == 0; }

bool Library::AllowsConcurrentCalls() const noexcept {
  return Ask(query_thread_) == abi_.thread_multiple;
}

int Library::ErrorClass(int code) const noexcept { return Ask(error_class_, code); }
int Library::Rank(Handle comm) const noexcept { return Ask(comm_rank_, comm); }
int Library::Size(Handle comm) const noexcept { return Ask(comm_size_, comm); }

int Library::RemoteSize(Handle comm) const noexcept {
  return Ask(comm_test_inter_, comm) != 0 ? Ask(comm_remote_size_, comm) : 0;
}

bool Library::PeekStatus(Handle request, StatusStorage& status) const noexcept {
  int complete = 0;
  return request_get_status_(request, &complete, &status) == 0 && complete != 0;
}

std::vector<int> Library::WorldRanks(Handle comm, Side side, int first, int count) const {
  std::vector<int> ranks(static_cast<size_t>(count));
  std::iota(ranks.begin(), ranks.end(), first);
  std::vector<int> world_ranks(ranks.size(), kUnknownPeer);
  Handle group = 0;
  Handle world = 0;
  (side == Side::kRemote ? comm_remote_group_ : comm_group_)(comm, &group);
  comm_group_(abi_.comm_world, &world);
  if (first + count <= Ask(group_size_, group)) {
    group_translate_ranks_(group, count, ranks.data(), world, world_ranks.data());
  }
  group_free_(&group);
  group_free_(&world);
  for (int& rank : world_ranks) rank = rank < 0 ? kUnknownPeer : rank;
  return world_ranks;
}

}  // namespace libprof::mpi
