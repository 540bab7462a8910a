#pragma once

#include <array>
#include <span>

#include "collector/call_path.h"
#include "collector/python_frames.h"
#include "proto/format.h"

namespace libprof {

// Returns the token of the CallPath that has `site` and these Python frames of the calling thread,
// of which there are at most kMaxStackDepth. Their names and lines are read only for a new path.
[[gnu::always_inline]] inline uintptr_t InternPythonPath(
    PathFinder& paths, uintptr_t site, const PythonFrames& reader,
    std::span<const PythonFrames::Frame> frames) noexcept {
  std::array<uintptr_t, kMaxStackDepth> words;
  for (size_t at = 0; at < frames.size(); ++at)
    words[at] = frames[at].identity + frames[at].position;
  return paths.Intern(site, std::span(words.data(), frames.size()), [&](CallPath& path) {
    for (const PythonFrames::Frame& frame : frames) {
      if (const std::optional<PythonFrames::Code> code = reader.ReadCode(frame.code))
        path.script.push_back({code->function, code->file, reader.LineOf(*code, frame.position)});
    }
  });
}

}  // namespace libprof
