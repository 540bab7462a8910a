#include "preload/torch/lines.h"

#include <dlfcn.h>

#include <algorithm>

#include "collector/python_path.h"
#include "preload/modules.h"
#include "proto/format.h"
#include "proto/settings.h"

namespace libprof::torch {
namespace {

struct Interpreter {
  PythonFrames frames;
  void* (*own_thread)();
  std::string package;
  uint32_t depth;
};
const Interpreter* interpreter = nullptr;  // Never destroyed.

}  // namespace

void LineFinder::SetUp(std::string_view package) {
  const std::optional<PythonFrames> frames = PythonFrames::Find(PythonFrames::Access::kOwnThread);
  void* own_thread = LookUp(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
  if (!frames || own_thread == nullptr || kPythonSetting.Checked() == "off") return;
  interpreter = new Interpreter{*frames, reinterpret_cast<void* (*)()>(own_thread),
                                std::string(package) + '/',
                                ParseDepth(kStackDepthSetting.Checked()).value_or(1)};
}

bool LineFinder::IsOfLibrary(const PythonFrames::Frame& frame) {
  // A program that keeps compiling makes new code without end.
  constexpr size_t kMaxKnown = 4096;
  if (const auto known = of_library_.find(frame.identity); known != of_library_.end())
    return known->second;
  if (of_library_.size() == kMaxKnown) of_library_.clear();
  const std::optional<PythonFrames::Code> code = interpreter->frames.ReadCode(frame.code);
  return of_library_[frame.identity] = !code || code->file.starts_with(interpreter->package) ||
                                       code->file == "<libprof>" ||
                                       code->file.ends_with("/contextlib.py");
}

uintptr_t LineFinder::Locate(uintptr_t otherwise) {
  void* thread = interpreter != nullptr ? interpreter->own_thread() : nullptr;
  if (thread == nullptr) return otherwise;
  const PythonFrames& reader = interpreter->frames;
  std::array<PythonFrames::Frame, kMaxStackDepth> all;
  std::span frames = std::span(all).first(reader.Walk(reinterpret_cast<uintptr_t>(thread), all));
  const auto own = std::ranges::find_if(frames, [&](const auto& one) { return !IsOfLibrary(one); });
  if (own == frames.end() && (otherwise != 0 || frames.empty())) return otherwise;
  if (own != frames.end()) frames = {own, frames.end()};
  frames = frames.first(std::min<size_t>(frames.size(), interpreter->depth));
  return InternPythonPath(paths_, 0, reader, frames);
}

}  // namespace libprof::torch
