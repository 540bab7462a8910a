#include "preload/mpi/library.h"

#include <algorithm>

#include "preload/mpi/symbols.h"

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
  if (HasStandardAbi()) {
    Abi abi = kStandardAbi;
    const bool bound = Bind(abi.get_elements, "PMPI_Get_elements_x") &&
                       Bind(abi.test_cancelled, "PMPI_Test_cancelled");
    return bound ? std::optional(abi) : std::nullopt;
  }
  // Drafts of the standard ABI differ from it, and from their makers' own.
  if (ModulePathOf(FindNext("PMPI_Init")).find("libmpi_abi") != std::string_view::npos)
    return std::nullopt;
  if (void* world = FindVariable("ompi_mpi_comm_world")) {
    Abi abi = kOpenMpiAbi;
    abi.comm_world = reinterpret_cast<Handle>(world);
    abi.comm_self = reinterpret_cast<Handle>(FindVariable("ompi_mpi_comm_self"));
    abi.comm_null = reinterpret_cast<Handle>(FindVariable("ompi_mpi_comm_null"));
    abi.request_null = reinterpret_cast<Handle>(FindVariable("ompi_request_null"));
    return abi;
  }
  // Layers that translate between ABIs pass on the name of the MPI below, but not its symbols.
  if (FindNext("MPIR_Dup_fn") == nullptr) return std::nullopt;
  for (const char* maker : {"MPICH", "Intel(R) MPI", "MVAPICH", "HMPT"}) {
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
  Bind(group_from_session_pset_, "PMPI_Group_from_session_pset");
  return Bind(group_rank_, "PMPI_Group_rank") && Bind(topo_test_, "PMPI_Topo_test") &&
         Bind(cartdim_get_, "PMPI_Cartdim_get") &&
         Bind(graph_neighbors_count_, "PMPI_Graph_neighbors_count") &&
         Bind(dist_graph_neighbors_count_, "PMPI_Dist_graph_neighbors_count") &&
         Bind(comm_get_parent_, "PMPI_Comm_get_parent") && Bind(type_size_, "PMPI_Type_size_x") &&
         Bind(comm_rank_, "PMPI_Comm_rank") && Bind(comm_size_, "PMPI_Comm_size") &&
         Bind(comm_test_inter_, "PMPI_Comm_test_inter") &&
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

Handle Library::GroupOf(Handle comm, Side side) const noexcept {
  Handle group = 0;
  (side == Side::kRemote ? comm_remote_group_ : comm_group_)(comm, &group);
  return group;
}

std::optional<Handle> Library::WorldGroupOf(Handle session) const noexcept {
  Handle group = 0;
  const bool found = group_from_session_pset_ != nullptr &&
                     group_from_session_pset_(session, "mpi://WORLD", &group) == 0;
  return found ? std::optional(group) : std::nullopt;
}

void Library::FreeGroup(Handle group) const noexcept { group_free_(&group); }
int Library::GroupRank(Handle group) const noexcept { return Ask(group_rank_, group); }
int Library::GroupSize(Handle group) const noexcept { return Ask(group_size_, group); }

std::vector<int> Library::TranslateRanks(Handle from, const std::vector<int>& ranks,
                                         Handle to) const {
  std::vector<int> translated(ranks.size(), -1);
  group_translate_ranks_(from, static_cast<int>(ranks.size()), ranks.data(), to, translated.data());
  return translated;
}

std::optional<Handle> Library::Parent() const noexcept {
  Handle parent = 0;
  const bool found = IsRunning() && comm_get_parent_(&parent) == 0 && parent != abi_.comm_null;
  return found ? std::optional(parent) : std::nullopt;
}

Library::Neighbours Library::NeighboursIn(Handle comm) const noexcept {
  const int topology = Ask(topo_test_, comm);
  if (topology == abi_.cartesian || topology == abi_.graph) {
    const int count = topology == abi_.graph ? Ask(graph_neighbors_count_, comm, Rank(comm))
                                             : 2 * Ask(cartdim_get_, comm);
    return {count, count};
  }
  Neighbours neighbours{};
  Ask(dist_graph_neighbors_count_, comm, &neighbours.sources, &neighbours.destinations);
  return neighbours;
}

}  // namespace libprof::mpi
