// Runs a little Python of our own inside the program's interpreter, for what a framework tells
// only there. It needs no sitecustomize, and leaves sys.path and sys.modules as they are.
#pragma once

#include <span>
#include <string_view>

namespace libprof::python {

using Object = void*;

// The part of CPython's stable ABI that a Method needs.
struct Api {
  int (*parse)(Object arguments, const char* format, ...);  // PyArg_ParseTuple.
  Object (*build)(const char* format, ...);                 // Py_BuildValue.
};
// Valid once an extension has been seen.
const Api& api() noexcept;

// A function that our scripts can call, with the GIL held: CPython's PyMethodDef. It returns null
// where `parse` has failed.
struct Method {
  const char* name;
  Object (*call)(Object self, Object arguments) noexcept;
  int flags = 1;  // METH_VARARGS.
  const char* doc = nullptr;
};

// Has `on_load` called, with the GIL held, whenever the interpreter has loaded an extension module
// and is about to initialise it. It gets the last part of the module's name, and its handle from
// dlopen. This does nothing in a process that did not start with an interpreter.
void WatchExtensions(void (*on_load)(std::string_view name, void* library) noexcept) noexcept;

// For `on_load`. It runs preload/python/common.py and then `script`, in a namespace of their own,
// where the object `native` has `methods` and those of common.py. They must be static. A failure
// is warned of, and never reaches the program.
void Run(const char* script, std::span<const Method> methods) noexcept;

// A Method. It takes a function, which the main thread is then to call about ten times a second
// between two of the program's instructions, as it runs signal handlers. A thread of our own could
// be caught inside the framework when Python exits. None stops it, and must be given before that.
Object PollWith(Object self, Object arguments) noexcept;

// For the watcher.
void Poll() noexcept;

}  // namespace libprof::python
