#include "preload/python/interpreter.h"

#include <dlfcn.h>

#include <array>
#include <cstring>

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/imports.h"
#include "preload/modules.h"
#include "preload/python/scripts.h"
#include "preload/ranges.h"

namespace libprof::python {
namespace {

constexpr std::string_view kInitPrefix = "PyInit_";
constexpr int kFileInput = 257;  // Py_file_input.

struct WholeApi : Api {
  Object (*new_function)(const Method*, Object, Object);
  Object (*new_module)(const char*);
  Object (*names_of)(Object);
  Object (*builtins)();
  int (*set_item)(Object, const char*, Object);
  Object (*compile)(const char*, const char*, int);
  Object (*evaluate)(Object, Object, Object);
  void (*drop)(Object);
  int (*error_matches)(Object);
  void (*clear_error)();
  void (*interrupt)();
  Object* interrupt_type;
  int (*call_later)(int (*)(void*), void*);
  Object (*call)(Object, Object);
  void (*hold)(Object);
  int (*is_callable)(Object);
};

// These are written with the GIL held, or before the program has begun.
WholeApi whole_api{};
void (*on_extension)(std::string_view, void*) noexcept = nullptr;

bool BindApi() {
  WholeApi& api = whole_api;
  return BindGlobal("PyArg_ParseTuple", api.parse) && BindGlobal("Py_BuildValue", api.build) &&
         BindGlobal("PyCFunction_NewEx", api.new_function) &&
         BindGlobal("PyModule_New", api.new_module) &&
         BindGlobal("PyModule_GetDict", api.names_of) &&
         BindGlobal("PyEval_GetBuiltins", api.builtins) &&
         BindGlobal("PyDict_SetItemString", api.set_item) &&
         BindGlobal("Py_CompileString", api.compile) &&
         BindGlobal("PyEval_EvalCode", api.evaluate) && BindGlobal("Py_DecRef", api.drop) &&
         BindGlobal("PyErr_ExceptionMatches", api.error_matches) &&
         BindGlobal("PyErr_Clear", api.clear_error) &&
         BindGlobal("PyErr_SetInterrupt", api.interrupt) &&
         BindGlobal("PyExc_KeyboardInterrupt", api.interrupt_type) &&
         BindGlobal("Py_AddPendingCall", api.call_later) &&
         BindGlobal("PyObject_CallObject", api.call) && BindGlobal("Py_IncRef", api.hold) &&
         BindGlobal("PyCallable_Check", api.is_callable);
}

// It is changed with both the GIL and process::TableMutex held, and is never dropped.
std::atomic<Object> poll_function = nullptr;
std::atomic<bool> is_poll_due = false;

// What it raises is the program's, such as a KeyboardInterrupt, and is passed on.
int CallPollFunction(void* /*unused*/) {
  is_poll_due = false;
  Object function = poll_function;
  if (function == nullptr) return 0;
  Object result = whole_api.call(function, nullptr);
  whole_api.drop(result);
  return result != nullptr ? 0 : -1;
}

[[gnu::noinline]] bool IsInit(const char* name) noexcept {
  return std::strncmp(name, kInitPrefix.data(), kInitPrefix.size()) == 0;
}

[[gnu::noinline]] void* FindInit(void* library, const char* name) noexcept {
  void* init = dlsym(library, name);
  static const bool is_bound = init != nullptr && BindApi();
  if (init == nullptr || !is_bound) return init;
  const ErrnoGuard errno_guard;
  on_extension(name + kInitPrefix.size(), library);
  return init;
}

// This must end in a tail call: what dlsym finds by RTLD_DEFAULT and RTLD_NEXT depends on who its
// caller is, and ctypes may be part of the interpreter.
void* DlsymOfInterpreter(void* scope, const char* name) {
  if (IsInit(name)) return FindInit(scope, name);
  return dlsym(scope, name);
}

Object Warn(Object /*self*/, Object arguments) noexcept {
  const char* topic = nullptr;
  const char* message = nullptr;
  if (whole_api.parse(arguments, "ss", &topic, &message) == 0) return nullptr;
  log::WarnInJob(topic, message);
  return whole_api.build("");
}

Object HasTrace(Object /*self*/, Object /*arguments*/) noexcept {
  return whole_api.build("i", process::HasTrace() ? 1 : 0);
}

Object Join(Object /*self*/, Object arguments) noexcept {
  unsigned int rank = 0;
  unsigned int size = 0;
  const char* meeting = nullptr;
  if (whole_api.parse(arguments, "IIs", &rank, &size, &meeting) == 0) return nullptr;
  return whole_api.build("i", process::JoinAsWorker(rank, size, meeting) ? 1 : 0);
}

Object BeginPhase(Object /*self*/, Object arguments) noexcept {
  const char* name = nullptr;
  if (whole_api.parse(arguments, "s", &name) == 0) return nullptr;
  // NOLINTNEXTLINE(google-runtime-int): it is the type that the format names.
  return whole_api.build("K", static_cast<unsigned long long>(StartRange(PhaseDomain(), {name})));
}

Object EndPhase(Object /*self*/, Object arguments) noexcept {
  unsigned long long id = 0;  // NOLINT(google-runtime-int): likewise.
  if (whole_api.parse(arguments, "K", &id) == 0) return nullptr;
  EndRange(id);
  return whole_api.build("");
}

constexpr auto kCommonMethods = std::to_array<Method>({{"warn", Warn},
                                                       {"has_trace", HasTrace},
                                                       {"join", Join},
                                                       {"begin_phase", BeginPhase},
                                                       {"end_phase", EndPhase}});

bool AddMethods(Object names, std::span<const Method> methods) {
  return std::ranges::all_of(methods, [&](const Method& method) {
    Object function = whole_api.new_function(&method, nullptr, nullptr);
    const bool added = function != nullptr && whole_api.set_item(names, method.name, function) == 0;
    whole_api.drop(function);
    return added;
  });
}

bool Evaluate(const char* script, Object names) {
  Object code = whole_api.compile(script, "<libprof>", kFileInput);
  Object result = code != nullptr ? whole_api.evaluate(code, names, names) : nullptr;
  whole_api.drop(code);
  whole_api.drop(result);
  return result != nullptr;
}

}  // namespace

const Api& api() noexcept { return whole_api; }

void WatchExtensions(void (*on_load)(std::string_view, void*) noexcept) noexcept {
  const void* function = LookUp(RTLD_DEFAULT, "Py_IsInitialized");
  const std::optional<dl_phdr_info> interpreter =
      function != nullptr ? ModuleHolding(function) : std::nullopt;
  if (!interpreter) return;
  on_extension = on_load;
  RedirectImports(*interpreter, [](const Import& import) {
    return import.name == "dlsym" ? reinterpret_cast<void*>(DlsymOfInterpreter) : nullptr;
  });
}

Object PollWith(Object /*self*/, Object arguments) noexcept {
  Object function = nullptr;
  if (whole_api.parse(arguments, "O", &function) == 0) return nullptr;
  whole_api.hold(function);
  const std::lock_guard lock(process::TableMutex());
  poll_function = whole_api.is_callable(function) != 0 ? function : nullptr;
  return whole_api.build("");
}

void Poll() noexcept {
  if (poll_function == nullptr) return;
  const std::lock_guard lock(process::TableMutex());
  if (poll_function == nullptr || is_poll_due.exchange(true)) return;
  if (whole_api.call_later(CallPollFunction, nullptr) != 0) is_poll_due = false;
}

// The two modules are never dropped: the script's hooks live as long as the framework.
void Run(const char* script, std::span<const Method> methods) noexcept {
  const WholeApi& api = whole_api;
  Object native = api.new_module("libprof.native");
  Object own = native != nullptr ? api.new_module("libprof.hooks") : nullptr;
  if (own != nullptr && AddMethods(api.names_of(native), kCommonMethods) &&
      AddMethods(api.names_of(native), methods) &&
      api.set_item(api.names_of(own), "native", native) == 0 &&
      api.set_item(api.names_of(own), "__builtins__", api.builtins()) == 0 &&
      Evaluate(kCommonScript, api.names_of(own)) && Evaluate(script, api.names_of(own)))
    return;
  const bool was_interrupted = api.error_matches(*api.interrupt_type) != 0;
  api.clear_error();
  if (was_interrupted) return api.interrupt();
  log::WarnInJob("python",
                 "this Python cannot run libprof's hooks, so the framework's ranks and steps are "
                 "not traced. They need CPython 3.9 or later.");
}

}  // namespace libprof::python
