#include "preload/mpi/python.h"

#include <dlfcn.h>
#include <link.h>

#include <utility>

#include "collector/guards.h"
#include "collector/python_path.h"
#include "preload/modules.h"
#include "proto/settings.h"

namespace libprof::mpi {
namespace {

constexpr size_t kMaxTextBytes = 1024;

using Range = std::pair<uintptr_t, uintptr_t>;

int FindCode(dl_phdr_info* module, size_t /*size*/, void* range) {
  if (std::string_view(module->dlpi_name).find("/mpi4py/MPI.") == std::string_view::npos) return 0;
  for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const uintptr_t begin = module->dlpi_addr + segment.p_vaddr;
    *static_cast<Range*>(range) = {begin, begin + segment.p_memsz};
  }
  return 1;
}

}  // namespace

std::unique_ptr<const Python> Python::Find() {
  const std::string mode = kPythonSetting.Checked();
  Range code;
  if (mode == "off" || dl_iterate_phdr(FindCode, &code) == 0) return nullptr;
  auto python = std::make_unique<Python>();
  Python& api = *python;
  std::tie(api.begin_, api.end_) = code;
  api.among_threads_ = mode == "on";
  api.frames_ = PythonFrames::Find(PythonFrames::Access::kOwnThread);
  const bool whole = BindGlobal("Py_IsInitialized", api.is_initialized_) &&
                     BindGlobal("PyGILState_GetThisThreadState", api.own_thread_) &&
                     BindGlobal("PyInterpreterState_Main", api.main_interpreter_) &&
                     BindGlobal("PyInterpreterState_ThreadHead", api.first_thread_) &&
                     BindGlobal("PyThreadState_Next", api.next_thread_) &&
                     BindGlobal("PyGILState_Ensure", api.take_gil_) &&
                     BindGlobal("PyGILState_Release", api.release_gil_) &&
                     BindGlobal("PyThreadState_GetFrame", api.frame_of_) &&
                     BindGlobal("PyFrame_GetBack", api.caller_of_) &&
                     BindGlobal("PyFrame_GetCode", api.code_of_) &&
                     BindGlobal("PyFrame_GetLineNumber", api.line_of_) &&
                     BindGlobal("PyObject_GetAttrString", api.attribute_) &&
                     BindGlobal("PyUnicode_EncodeFSDefault", api.encode_) &&
                     BindGlobal("PyBytes_AsString", api.bytes_of_) &&
                     BindGlobal("Py_IncRef", api.hold_) && BindGlobal("Py_DecRef", api.drop_) &&
                     BindGlobal("PyErr_Fetch", api.fetch_error_) &&
                     BindGlobal("PyErr_Restore", api.restore_error_);
  return whole ? std::move(python) : nullptr;
}

// mpi4py has just released it. Another thread that took it could keep us waiting for milliseconds.
bool Python::MayTakeGil() const noexcept {
  Object thread = is_initialized_() != 0 ? own_thread_() : nullptr;
  if (thread == nullptr) return false;
  return among_threads_ ||
         (first_thread_(main_interpreter_()) == thread && next_thread_(thread) == nullptr);
}

std::string Python::Attribute(Object code, const char* name) const {
  Object text = attribute_(code, name);
  Object bytes = text != nullptr ? encode_(text) : nullptr;
  std::string value(
      std::string_view(bytes != nullptr ? bytes_of_(bytes) : "?").substr(0, kMaxTextBytes));
  drop_(bytes);
  drop_(text);
  return value;
}

uintptr_t Python::Locate(uintptr_t site, uint32_t depth, PathFinder& paths) const noexcept {
  return frames_ ? LocateInMemory(site, depth, paths) : LocateWithGil(site, depth, paths);
}

// Only the thread itself changes its frames, so they hold still without the GIL.
uintptr_t Python::LocateInMemory(uintptr_t site, uint32_t depth, PathFinder& paths) const noexcept {
  Object thread = is_initialized_() != 0 ? own_thread_() : nullptr;
  if (thread == nullptr || !frames_) return site;
  std::array<PythonFrames::Frame, kMaxStackDepth> frames;
  const size_t count =
      frames_->Walk(reinterpret_cast<uintptr_t>(thread), std::span(frames).first(depth));
  return InternPythonPath(paths, site, *frames_, std::span(frames).first(count));
}

uintptr_t Python::LocateWithGil(uintptr_t site, uint32_t depth, PathFinder& paths) const noexcept {
  const ErrnoGuard errno_guard;
  if (!MayTakeGil()) return site;
  const int gil = take_gil_();
  // MPI may be called while an exception is on its way up.
  std::array<Object, 3> error{};
  fetch_error_(error.data(), &error[1], &error[2]);

  std::array<Object, 2 * size_t{kMaxStackDepth}> words;  // A frame's code, and its line.
  size_t count = 0;
  for (Object frame = frame_of_(own_thread_()); frame != nullptr;) {
    words[count] = code_of_(frame);
    drop_(words[count++]);  // The frame is running, and holds it.
    words[count++] = reinterpret_cast<Object>(static_cast<uintptr_t>(std::max(line_of_(frame), 0)));
    drop_(std::exchange(frame, count / 2 < depth ? caller_of_(frame) : nullptr));
  }
  const auto fill = [&](CallPath& path) {
    for (size_t at = 0; at < count; at += 2) {
      hold_(words[at]);  // So that no other code gets its address.
      path.script.push_back({Attribute(words[at], "co_name"), Attribute(words[at], "co_filename"),
                             static_cast<uint32_t>(reinterpret_cast<uintptr_t>(words[at + 1]))});
    }
  };
  const uintptr_t token = paths.Intern(site, std::span(words.data(), count), fill);

  restore_error_(error[0], error[1], error[2]);
  release_gil_(gil);
  return token;
}

}  // namespace libprof::mpi
