#include "merge/analyse/status/functions.h"

#include <map>
#include <string>
#include <vector>

namespace libprof {
namespace {

std::map<std::string, Role, std::less<>> MakeTable() {
  const std::vector<std::pair<Role, std::vector<std::string>>> lists{
      {Role::kSend, {"Send", "Rsend"}},
      {Role::kSynchronousSend, {"Ssend", "Issend"}},
      {Role::kBufferedSend, {"Bsend", "Ibsend"}},
      {Role::kReceive, {"Recv"}},
      {Role::kSendReceive, {"Sendrecv", "Sendrecv_replace"}},
      {Role::kProbe, {"Probe", "Mprobe"}},
      {Role::kWaitAll, {"Wait", "Waitall"}},
      {Role::kWaitAny, {"Waitany", "Waitsome"}},
      {Role::kTest,
       {"Test", "Testall", "Testany", "Testsome", "Request_get_status", "Request_get_status_all",
        "Request_get_status_any", "Request_get_status_some", "Parrived"}},
      {Role::kPollingProbe, {"Iprobe", "Improbe"}},
      {Role::kOtherPoll, {"Win_test"}},
      {Role::kAllToAll,
       {"Barrier",
        "Allreduce",
        "Allgather",
        "Allgatherv",
        "Alltoall",
        "Reduce_scatter",
        "Reduce_scatter_block",
        "Comm_dup",
        "Comm_dup_with_info",
        "Comm_idup",
        "Comm_idup_with_info",
        "Comm_split",
        "Comm_split_type",
        "Comm_create",
        "Cart_create",
        "Cart_sub",
        "Graph_create",
        "Dist_graph_create",
        "Dist_graph_create_adjacent",
        "Intercomm_merge",
        "Intercomm_create",
        "Comm_accept",
        "Comm_connect",
        "Comm_spawn",
        "Comm_spawn_multiple",
        "Win_create",
        "Win_create_dynamic",
        "Win_allocate",
        "Win_allocate_shared",
        "Win_fence",
        "File_open"}},
      {Role::kFromRoot, {"Bcast", "Scatter", "Scatterv"}},
      {Role::kToRoot, {"Reduce", "Gather", "Gatherv"}},
      {Role::kWithSome,
       {"Scan", "Exscan", "Alltoallv", "Alltoallw", "Neighbor_allgather", "Neighbor_allgatherv",
        "Neighbor_alltoall", "Neighbor_alltoallv", "Neighbor_alltoallw"}},
      {Role::kFreeWindow, {"Win_free"}},
      {Role::kFinalize, {"Finalize"}},
      {Role::kAbort, {"Abort"}}};
  std::map<std::string, Role, std::less<>> table;
  for (const auto& [role, names] : lists) {
    for (const std::string& name : names) {
      table["MPI_" + name] = role;
      if (!IsNumberedCollective(role)) continue;
      table["MPI_I" + (static_cast<char>(std::tolower(name[0])) + name.substr(1))] = role;
    }
  }
  return table;
}

}  // namespace

std::string_view PlainName(std::string_view function) {
  if (function.ends_with("_c")) function.remove_suffix(2);
  return function;
}

Role RoleOf(std::string_view function) {
  static const auto table = MakeTable();
  const auto found = table.find(PlainName(function));
  return found != table.end() ? found->second : Role::kOther;
}

}  // namespace libprof
