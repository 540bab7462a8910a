// Which of a sample's frames are the program's.
#pragma once

#include <functional>

#include "merge/symbols/source_names.h"

namespace libprof {

// Whose a piece of code is. The system's and libprof's count as part of whatever called them.
enum class CodeOwner : uint8_t { kProgram, kSystem, kLibprof, kOpenMp, kMpi };

// By its module alone, so that nothing need be named.
CodeOwner OwnerOf(const Catalog::Address& address, const Catalog& catalog);

// Neither inlined from the compiler's headers, nor the code that calls main.
bool IsProgramsOwn(const Source& frame);

using FrameRef = std::reference_wrapper<const Source>;

// Innermost first: the program's frames, after the one function of a runtime that it had called, if
// any. A stack with none of the program's has only that.
std::vector<FrameRef> ShownFrames(uint32_t stack, SourceNames& names);

// Innermost first, up to `most` of the program's frames. Under Python, compiled code counts only if
// it has source lines: otherwise it is a library's, and the script's line says more.
std::vector<FrameRef> ProgramFrames(uint32_t stack, SourceNames& names, size_t most);

// Innermost first, the functions of a Python stack that the user wrote: those outside the standard
// library and the installed packages.
std::vector<FrameRef> UsersScriptFrames(uint32_t stack, SourceNames& names);

// The line of a parallel region's directive.
Source RegionSource(uint32_t stack, SourceNames& names);

}  // namespace libprof
