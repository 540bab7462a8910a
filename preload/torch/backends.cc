#include "preload/torch/backends.h"

#include <span>
#include <utility>

#include "preload/torch/communication.h"
#include "preload/torch/unwinding.h"
#include "preload/torch/waits.h"
#include "preload/torch/wrapped_classes.h"

namespace libprof::torch {
namespace {

// PyTorch's types, as far as they are looked into. A Tensor is only handed to its stable C
// interface.
struct Tensor {
  void* implementation;
};
template <typename T>
struct Vector {
  const T* first;
  const T* last;
  const T* end_of_storage;

  std::span<const T> items() const { return {first, last}; }
};
using Tensors = Vector<Tensor>;
using TensorLists = Vector<Tensors>;
struct Options;
struct RootedOptions {
  int64_t root;
};
using Pointer = Returned<1>;  // An intrusive_ptr.

struct TensorApi {
  int (*is_defined)(const Tensor*, bool*);
  int (*count)(const Tensor*, int64_t*);
  int (*type)(const Tensor*, int32_t*);
  int (*layout)(const Tensor*, int32_t*);
  int32_t (*strided)();
  size_t (*element_bytes)(int32_t);
  std::array<const char*, 64> type_names;
};
TensorApi tensor_api{};

bool BindTensorApi(const Library& library) {
  TensorApi& api = tensor_api;
  api.type_names.fill("other");
  for (const char* name :
       {"bool",          "uint8",         "uint16",          "uint32",      "uint64",
        "int8",          "int16",         "int32",           "int64",       "float16",
        "bfloat16",      "float32",       "float64",         "complex32",   "complex64",
        "complex128",    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
        "float8_e8m0fnu"}) {
    int32_t (*code)() = nullptr;
    if (library.Bind(std::string("aoti_torch_dtype_") + name, code) &&
        static_cast<size_t>(code()) < api.type_names.size())
      api.type_names.at(code()) = name;
  }
  return library.Bind("aoti_torch_is_defined", api.is_defined) &&
         library.Bind("aoti_torch_get_numel", api.count) &&
         library.Bind("aoti_torch_get_dtype", api.type) &&
         library.Bind("aoti_torch_get_layout", api.layout) &&
         library.Bind("aoti_torch_layout_strided", api.strided) &&
         library.Bind("aoti_torch_dtype_element_size", api.element_bytes);
}

// Adds tensors up. The size of a sparse one is not known.
struct Volume {
  uint64_t bytes = 0;
  const char* datatype = "";

  Volume(const Tensor& tensor) { Add(tensor); }  // NOLINT(*-explicit-*)
  template <typename T>
  Volume(const Vector<T>& tensors) {  // NOLINT(*-explicit-*)
    Add(tensors);
  }

  template <typename T>
  void Add(const Vector<T>& tensors) {
    for (const T& one : tensors.items()) Add(one);
  }

  void Add(const Tensor& tensor) {
    const TensorApi& api = tensor_api;
    bool is_defined = false;
    int64_t count = 0;
    int32_t type = 0;
    int32_t layout = 0;
    if (bytes == kNoBytes || api.is_defined(&tensor, &is_defined) != 0 || !is_defined) return;
    if (api.type(&tensor, &type) != 0 || api.layout(&tensor, &layout) != 0 ||
        layout != api.strided() || api.count(&tensor, &count) != 0) {
      bytes = kNoBytes;
      return;
    }
    bytes += static_cast<uint64_t>(count) * api.element_bytes(type);
    datatype = api.type_names.at(std::min<size_t>(type, api.type_names.size() - 1));
  }
};

Request Among(std::string_view operation, const Volume& given, const Volume& received) {
  return {.operation = operation,
          .bytes = given.bytes,
          .received_bytes = received.bytes,
          .datatype = given.datatype};
}

Request FromRoot(std::string_view operation, const RootedOptions& options, const Volume& all,
                 const Volume& own, uint64_t root_gets) {
  return {.operation = operation,
          .peer = static_cast<int32_t>(options.root),
          .bytes = 0,
          .received_bytes = own.bytes,
          .root_bytes = all.bytes,
          .root_received_bytes = root_gets,
          .datatype = own.datatype};
}

Request Message(std::string_view operation, Action action, const Volume& data, int peer, int tag) {
  return {.operation = operation,
          .action = action,
          .peer = peer,
          .tag = tag >= 0 ? tag : kNoTag,
          .bytes = data.bytes,
          .datatype = data.datatype};
}

// What each virtual function does, from its arguments.
Request AllReduce(const Tensors* data, const Options* /*options*/) {
  const Volume volume(*data);
  return Among("all_reduce", volume, volume);
}
// The place of its root in the options has changed, so it is recorded without one.
Request Reduce(const Tensors* data, const Options* /*options*/) {
  const Volume volume(*data);
  return Among("reduce", volume, volume);
}
template <typename Out, typename In>
Request AllGather(const Out* out, const In* in, const Options* /*options*/) {
  return Among("all_gather", *in, *out);
}
template <typename Out, typename In>
Request ReduceScatter(const Out* out, const In* in, const Options* /*options*/) {
  return Among("reduce_scatter", *in, *out);
}
Request AllToAll(const Tensors* out, const Tensors* in, const Options* /*options*/) {
  return Among("all_to_all", *in, *out);
}
Request AllToAllSingle(const Tensor* out, const Tensor* in, const void* /*out_sizes*/,
                       const void* /*in_sizes*/, const Options* /*options*/) {
  return Among("all_to_all", *in, *out);
}
Request Broadcast(const Tensors* data, const RootedOptions* options) {
  const Volume volume(*data);
  return FromRoot("broadcast", *options, volume, volume, 0);
}
Request Scatter(const Tensors* out, const TensorLists* in, const RootedOptions* options) {
  const Volume own(*out);
  return FromRoot("scatter", *options, *in, own, own.bytes);
}
Request Gather(const TensorLists* out, const Tensors* in, const RootedOptions* options) {
  const Volume own(*in);
  return {.operation = "gather",
          .peer = static_cast<int32_t>(options->root),
          .bytes = own.bytes,
          .received_bytes = 0,
          .root_bytes = own.bytes,
          .root_received_bytes = Volume(*out).bytes,
          .datatype = own.datatype};
}
Request Barrier(const Options* /*options*/) { return {.operation = "barrier"}; }
Request Send(const Tensors* data, int peer, int tag) {
  return Message("send", Action::kSend, *data, peer, tag);
}
Request Receive(const Tensors* data, int peer, int tag) {
  return Message("recv", Action::kReceive, *data, peer, tag);
}
Request ReceiveFromAny(const Tensors* data, int tag) { return Receive(data, kAnyPeer, tag); }

constexpr size_t kMaxOperations = 21;
constinit WrappedClasses<kMaxOperations> backend_classes;

template <size_t kIndex, auto kDescribe>
struct Operation;

template <size_t kIndex, typename... Arguments, Request (*kDescribe)(Arguments...)>
struct Operation<kIndex, kDescribe> {
  static_assert(kIndex < kMaxOperations);

  static Pointer Wrapper(void* backend, Arguments... arguments) {
    const auto real = backend_classes.Original(backend, kIndex, Wrapper);
    Posting posting;
    if (!posting.Begin(backend, kDescribe(arguments...))) return real(backend, arguments...);
    Pointer work;
    Within(posting, [&] {
      new (&work) Pointer(real(backend, arguments...));
      posting.work = work.words[0];
    });
    if (posting.is_open) WrapWaitOf(posting.work);
    return work;
  }
};

constexpr size_t kMonitoredBarrier = kMaxOperations - 1;

void MonitoredBarrier(void* backend, const Options* options, bool waits_for_all) {
  const auto real = backend_classes.Original(backend, kMonitoredBarrier, MonitoredBarrier);
  Posting posting;
  posting.blocks = true;
  if (!posting.Begin(backend, {.operation = "monitored_barrier"}))
    return real(backend, options, waits_for_all);
  Within(posting, [&] { real(backend, options, waits_for_all); });
}

std::vector<Virtual>* virtuals = nullptr;  // Never destroyed.

// The parameters' mangled types.
#define LIBPROF_TENSORS "RSt6vectorIN2at6TensorESaIS3_EE"
#define LIBPROF_LISTS_AND_TENSORS "RSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_"
#define LIBPROF_TENSORS_AND_LISTS LIBPROF_TENSORS "RS1_IS5_SaIS5_EE"
#define LIBPROF_TWO_TENSORS "RN2at6TensorES3_"

class VirtualFinder {
 public:
  explicit VirtualFinder(const Library& library) : library_(library) {}

  // Some have been renamed, so any of `names` will do.
  std::optional<size_t> Find(std::initializer_list<std::string_view> names,
                             const std::string& parameters) const {
    for (const std::string_view name : names) {
      const std::string symbol = "_ZN4c10d16ProcessGroupGloo" + std::to_string(name.size()) +
                                 std::string(name) + "E" + parameters;
      if (const auto slot = library_.SlotOf("_ZTVN4c10d16ProcessGroupGlooE", symbol)) return slot;
    }
    return std::nullopt;
  }

  bool AddAt(size_t index, void* wrapper, std::optional<size_t> slot) {
    if (slot) found.push_back({index, wrapper, *slot});
    return slot.has_value();
  }

  template <size_t kIndex, auto kDescribe>
  bool AddAt(std::optional<size_t> slot) {
    return AddAt(kIndex, reinterpret_cast<void*>(Operation<kIndex, kDescribe>::Wrapper), slot);
  }

  template <size_t kIndex, auto kDescribe>
  bool Add(std::initializer_list<std::string_view> names, const std::string& parameters) {
    return AddAt<kIndex, kDescribe>(Find(names, parameters));
  }

  std::vector<Virtual> found;

 private:
  const Library& library_;
};

std::string OptionsOf(std::string_view operation) {
  const std::string name = std::string(operation) + "Options";
  return "RKNS_" + std::to_string(name.size()) + name + "E";
}

bool FindVirtuals(const Library& library) {
  VirtualFinder all(library);
  const std::string gathers = OptionsOf("Allgather");
  const std::string scatters = OptionsOf("ReduceScatter");
  const std::string exchanges = OptionsOf("AllToAll");
  const std::optional<size_t> single =
      all.Find({"all_to_all_single", "alltoall_base"},
               LIBPROF_TWO_TENSORS "RSt6vectorIlSaIlEES7_" + exchanges);
  // Gloo has lacked the form for lists, which was then declared next.
  std::optional<size_t> of_lists = all.Find({"alltoall"}, LIBPROF_TENSORS "S6_" + exchanges);
  if (!of_lists && single &&
      !all.Find({"all_to_all_single"}, LIBPROF_TWO_TENSORS "RSt6vectorIlSaIlEES7_" + exchanges))
    of_lists = *single + 1;
  const bool is_whole =
      all.Add<0, AllReduce>({"allreduce"}, LIBPROF_TENSORS + OptionsOf("Allreduce")) &&
      all.Add<1, AllReduce>({"allreduce_sparse"}, LIBPROF_TENSORS + OptionsOf("Allreduce")) &&
      all.Add<2, AllReduce>({"allreduce_coalesced"},
                            LIBPROF_TENSORS + OptionsOf("AllreduceCoalesced")) &&
      all.Add<3, Reduce>({"reduce"}, LIBPROF_TENSORS + OptionsOf("Reduce")) &&
      all.Add<4, Broadcast>({"broadcast"}, LIBPROF_TENSORS + OptionsOf("Broadcast")) &&
      all.Add<5, AllGather<TensorLists, Tensors>>({"allgather"},
                                                  LIBPROF_LISTS_AND_TENSORS + gathers) &&
      all.Add<6, AllGather<TensorLists, Tensors>>({"allgather_coalesced"},
                                                  LIBPROF_LISTS_AND_TENSORS + gathers) &&
      all.Add<7, AllGather<Tensor, Tensor>>({"all_gather_single", "_allgather_base"},
                                            LIBPROF_TWO_TENSORS + gathers) &&
      all.Add<8, AllGather<Tensors, Tensors>>(
          {"all_gather_single_coalesced", "allgather_into_tensor_coalesced"},
          LIBPROF_TENSORS "S6_" + gathers) &&
      all.Add<9, ReduceScatter<Tensors, TensorLists>>({"reduce_scatter"},
                                                      LIBPROF_TENSORS_AND_LISTS + scatters) &&
      all.Add<10, ReduceScatter<Tensor, Tensor>>({"reduce_scatter_single", "_reduce_scatter_base"},
                                                 LIBPROF_TWO_TENSORS + scatters) &&
      all.Add<11, ReduceScatter<Tensors, Tensors>>(
          {"reduce_scatter_single_coalesced", "reduce_scatter_tensor_coalesced"},
          LIBPROF_TENSORS "S6_" + scatters) &&
      all.Add<12, Gather>({"gather"}, LIBPROF_LISTS_AND_TENSORS + OptionsOf("Gather")) &&
      all.Add<13, Scatter>({"scatter"}, LIBPROF_TENSORS_AND_LISTS + OptionsOf("Scatter")) &&
      all.Add<14, Barrier>({"barrier"}, OptionsOf("Barrier")) &&
      all.Add<15, Send>({"send"}, LIBPROF_TENSORS "ii") &&
      all.Add<16, Receive>({"recv"}, LIBPROF_TENSORS "ii") &&
      all.Add<17, ReceiveFromAny>({"recvAnysource"}, LIBPROF_TENSORS "i") &&
      all.AddAt<18, AllToAllSingle>(single) && all.AddAt<19, AllToAll>(of_lists) &&
      all.AddAt(kMonitoredBarrier, reinterpret_cast<void*>(MonitoredBarrier),
                all.Find({"monitoredBarrier"}, OptionsOf("Barrier") + "b"));
  if (is_whole) virtuals = new std::vector(std::move(all.found));
  return is_whole;
}

Pointer (*real_backend_of)(void* group, int8_t device_type) = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local constinit const void* last_backend = nullptr;

Pointer BackendOf(void* group, int8_t device_type) {
  const Pointer backend = real_backend_of(group, device_type);
  last_backend = backend.words[0];
  return backend;
}

}  // namespace

bool WrapBackends(Library& library) {
  const std::string get_backend = "_ZN4c10d12ProcessGroup10getBackendEN3c1010DeviceTypeE";
  if (library.Find("_ZTVN4c10d4WorkE") == nullptr && library.Find(get_backend) == nullptr)
    return true;
  return BindTensorApi(library) && FindVirtuals(library) && WrapWaits(library) &&
         library.Wrap(get_backend, real_backend_of, BackendOf);
}

const void* TakeLastBackend() noexcept {
  const void* backend = std::exchange(last_backend, nullptr);
  const bool is_wrapped =
      backend != nullptr && virtuals != nullptr && backend_classes.Wrap(backend, *virtuals);
  return is_wrapped ? backend : nullptr;
}

}  // namespace libprof::torch
