#include "preload/torch/scopes.h"

#include "preload/ranges.h"
#include "preload/torch/communication.h"
#include "preload/torch/phases.h"
#include "preload/torch/unwinding.h"

namespace libprof::torch {
namespace {

// at::ObserverContext. PyTorch deletes it through its table.
struct OpenScope {
  OpenScope(std::optional<Phase> own_phase, uint64_t own_range)
      : phase(own_phase), range(own_range) {}
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;
  virtual ~OpenScope() = default;

  const std::optional<Phase> phase;
  const uint64_t range;
};

// at::RecordFunctionCallback. The zeros after `scopes` ask for no inputs, outputs or ids, also in a
// release that has more of either.
struct Callback {
  static constexpr size_t kFunction = 0;
  static constexpr size_t kUserScope = 7;

  Returned<1> (*start)(const void* function);
  void (*end)(const void* function, OpenScope* scope);
  double probability = 1;
  std::array<bool, 72> scopes{};
};

using Gradients = Returned<3>;  // A vector.
template <typename... Rest>
using ExecuteFunction = Gradients(void*, const void*, const void*, bool, bool, bool, const void*,
                                  Rest...);

struct ScopeFunctions {
  uint64_t (*add_callback)(Callback);
  const char* (*name_of)(const void* function);
  uint64_t (*next_node_number)();
  void (*set_up_writer)(void* writer, const void* name);
  void (*end_file)(void* writer);
};
ScopeFunctions aten{};
template <typename... Rest>
ExecuteFunction<Rest...>* real_execute = nullptr;

Domain DomainOf(bool of_ops) {
  static const std::string scopes(kTorchDomain);
  static const std::string ops(kTorchOpsDomain);
  return of_ops ? &ops : &scopes;
}

std::optional<Phase> PhaseOf(std::string_view scope) {
  if (scope.starts_with("enumerate(DataLoader)#")) return Phase::kDataLoading;
  if (scope.starts_with("Optimizer.step#")) return Phase::kOptimizer;
  if (scope == "DistributedDataParallel.forward" || scope == "FullyShardedDataParallel.forward")
    return Phase::kForward;
  return std::nullopt;
}

// Those of PyTorch's own that the calls and the phases tell better. FSDP has several for each
// layer.
bool IsPlumbing(std::string_view scope) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"gloo:", "nccl:", "mpi:", "ucc:", "xccl:", "FSDP::", "FullyShardedDataParallel.",
       "Optimizer.zero_grad#", "enumerate(DataPipe)#", "ProfilerStep#", "## Call Compiled"});
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return scope.starts_with(prefix); }) ||
         scope.ends_with("(dynamo_timed)");
}

Returned<1> BeginScope(const void* function) noexcept {
  const ErrnoGuard errno_guard;
  const std::string_view name = aten.name_of(function);
  const std::optional<Phase> phase = PhaseOf(name);
  Returned<1> context;
  // Its first all-gather comes before any operation that autograd records.
  if (name == "FSDP::root_pre_forward") NoteGraphNode();
  if (!phase && (!process::HasTrace() || IsPlumbing(name))) return context;
  void* room = operator new(sizeof(OpenScope), std::nothrow);
  if (room == nullptr) {
    ThreadRecorder::CountLoss();
    return context;
  }
  if (phase) BeginPhase(*phase);
  context.words[0] = new (room) OpenScope(phase, phase ? 0 : StartRange(DomainOf(false), {name}));
  return context;
}

void EndScope(const void* /*function*/, OpenScope* scope) noexcept {
  if (scope == nullptr) return;
  if (scope->phase) return EndPhase(*scope->phase);
  EndRange(scope->range);
}

// Only the outermost operators are recorded: those that the program, or a gradient, has called.
struct OpenOperator {
  const void* function = nullptr;
  uint64_t begin_ticks = 0;
};
[[gnu::tls_model("initial-exec")]] thread_local constinit OpenOperator open_operator;

Returned<1> BeginOperator(const void* function) noexcept {
  if (open_operator.function != nullptr || !process::HasTrace()) return {};
  const std::string_view name = aten.name_of(function);
  if (name.find("::") != std::string_view::npos && !name.starts_with("autograd::") &&
      !name.starts_with("profiler::") && !name.starts_with("torch::"))
    open_operator = {function, Clock::Now()};
  return {};
}

void EndOperator(const void* function, OpenScope* /*scope*/) noexcept {
  if (function != open_operator.function) return;
  open_operator.function = nullptr;
  if (!process::HasTrace()) return;
  AddRange(DomainOf(true), aten.name_of(function), open_operator.begin_ticks, Clock::Now());
}

struct BackwardPass {
  [[gnu::noinline]] void End() const noexcept {
    if (is_outermost) EndBackward();
    EndPhase(Phase::kBackward);
  }
  void Fail() const noexcept { End(); }

  bool is_outermost;
};

template <typename... Rest>
Gradients Execute(void* engine, const void* roots, const void* inputs, bool keeps_graph,
                  bool creates_graph, bool accumulates, const void* outputs, Rest... rest) {
  BeginPhase(Phase::kBackward);
  const BackwardPass pass{BeginBackward()};
  Gradients gradients;
  Within(pass, [&] {
    new (&gradients) Gradients(real_execute<Rest...>(engine, roots, inputs, keeps_graph,
                                                     creates_graph, accumulates, outputs, rest...));
  });
  return gradients;
}

uint64_t NextNodeNumber() {
  NoteGraphNode();
  return aten.next_node_number();
}

void SetUpWriter(void* writer, const void* name) {
  BeginSaving();
  aten.set_up_writer(writer, name);
}

void EndFile(void* writer) {
  aten.end_file(writer);
  EndSaving();
}

}  // namespace

bool WrapScopes(Library& library) {
  const std::string execute =
      "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
      "EEbbbS7_";
  const std::string writer = "_ZN6caffe29serialize19PyTorchStreamWriter";
  return library.Bind("_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
                      aten.add_callback) &&
         library.Bind("_ZNK2at14RecordFunction4nameEv", aten.name_of) &&
         (library.Wrap(execute, real_execute<>, Execute<>) ||
          library.Wrap(execute + "b", real_execute<bool>, Execute<bool>)) &&
         library.Wrap("_ZN2at15sequence_number17get_and_incrementEv", aten.next_node_number,
                      NextNodeNumber) &&
         library.Wrap(writer + "5setupERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
                      aten.set_up_writer, SetUpWriter) &&
         library.Wrap(writer + "14writeEndOfFileEv", aten.end_file, EndFile);
}

void WatchScopes(bool with_ops) {
  Callback scopes{BeginScope, EndScope};
  scopes.scopes[Callback::kUserScope] = true;
  aten.add_callback(scopes);
  if (!with_ops) return;
  Callback operators{BeginOperator, EndOperator};
  operators.scopes[Callback::kFunction] = true;
  aten.add_callback(operators);
}

}  // namespace libprof::torch
