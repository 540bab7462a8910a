#pragma once

#include <memory>

#include "collector/call_path.h"
#include "collector/python_frames.h"

namespace libprof::mpi {

// Reads the Python frames behind mpi4py's calls: from the interpreter's memory where its layout is
// known, and otherwise through its C API, which needs the GIL. Any thread may call.
class Python {
 public:
  // Null unless mpi4py is loaded and LIBPROF_PYTHON_LINES allows it.
  static std::unique_ptr<const Python> Find();

  bool IsInMpi4py(uintptr_t site) const noexcept { return site >= begin_ && site < end_; }

  // The token for up to `depth` of the calling thread's frames, or `site` if there are none to be
  // had.
  uintptr_t Locate(uintptr_t site, uint32_t depth, PathFinder& paths) const noexcept;

 private:
  using Object = void*;

  uintptr_t LocateInMemory(uintptr_t site, uint32_t depth, PathFinder& paths) const noexcept;
  uintptr_t LocateWithGil(uintptr_t site, uint32_t depth, PathFinder& paths) const noexcept;
  bool MayTakeGil() const noexcept;
  std::string Attribute(Object code, const char* name) const;

  uintptr_t begin_ = 0;
  uintptr_t end_ = 0;
  bool among_threads_ = false;
  std::optional<PythonFrames> frames_;

  int (*is_initialized_)() = nullptr;
  Object (*own_thread_)() = nullptr;
  Object (*main_interpreter_)() = nullptr;
  Object (*first_thread_)(Object) = nullptr;
  Object (*next_thread_)(Object) = nullptr;
  int (*take_gil_)() = nullptr;
  void (*release_gil_)(int) = nullptr;
  Object (*frame_of_)(Object) = nullptr;
  Object (*caller_of_)(Object) = nullptr;
  Object (*code_of_)(Object) = nullptr;
  int (*line_of_)(Object) = nullptr;
  Object (*attribute_)(Object, const char*) = nullptr;
  Object (*encode_)(Object) = nullptr;
  const char* (*bytes_of_)(Object) = nullptr;
  void (*hold_)(Object) = nullptr;
  void (*drop_)(Object) = nullptr;
  void (*fetch_error_)(Object*, Object*, Object*) = nullptr;
  void (*restore_error_)(Object, Object, Object) = nullptr;
};

}  // namespace libprof::mpi
