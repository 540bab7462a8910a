#include "merge/symbols/sampled_frames.h"

namespace libprof {
namespace {

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return text.starts_with(start); });
}

// One of the two names may lack its parameters.
bool IsSameFunction(const Source& one, const Source& other) {
  if (one.function == other.function && !one.function.empty()) return true;
  return (one.function.starts_with(other.function) || other.function.starts_with(one.function)) &&
         one.Function() == other.Function();
}

// An OpenMP region's function has the name of the one around it, and those with no name have their
// module's. Each run of such frames is shown as its innermost.
void AddFrame(const Source& frame, std::vector<FrameRef>& frames) {
  if (frames.empty() || frame.address.empty() || !IsSameFunction(frames.back(), frame))
    frames.emplace_back(frame);
}

// Python gives these frames of their own, and their caller is on the same line.
bool IsComprehension(const Source& frame) {
  return StartsWithAny(frame.function, {"<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>"});
}

bool IsInstalledScript(const Source& frame) {
  return frame.file.starts_with('<') || frame.file.find("/lib/python3") != std::string::npos ||
         frame.file.find("/lib64/python3") != std::string::npos;
}

}  // namespace

CodeOwner OwnerOf(const Catalog::Address& address, const Catalog& catalog) {
  if (address.module == Catalog::Address::kInScript) return CodeOwner::kProgram;
  const std::string_view path = catalog.module(address.module).path;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (StartsWithAny(name, {"libprof.", "libprof-peaks."})) return CodeOwner::kLibprof;
  if (StartsWithAny(name, {"libgomp", "libomp", "libiomp", "libcraymp"})) return CodeOwner::kOpenMp;
  if (StartsWithAny(name, {"libmpi", "libopen-pal", "libopen-rte", "mca_", "libmca_", "libucs",
                           "libucp", "libuct", "libucm", "libfabric", "libpmix", "libevent"}))
    return CodeOwner::kMpi;
  // These take the place of the C library's functions, for libprof's own calls too.
  if (StartsWithAny(name, {"libasan", "libhwasan", "liblsan", "libtsan", "libubsan", "libclang_rt.",
                           "libjemalloc", "libmimalloc", "libtbbmalloc", "libtcmalloc"}))
    return CodeOwner::kSystem;
  return StartsWithAny(name, {"libc.so", "libc-2", "libm.so", "libm-2", "libmvec", "libpthread",
                              "librt.", "librt-", "libdl", "ld-", "linux-vdso", "libstdc++",
                              "libc++", "libgcc_s", "libgfortran", "libquadmath", "libjulia"})
             ? CodeOwner::kSystem
             : CodeOwner::kProgram;
}

bool IsProgramsOwn(const Source& frame) {
  const auto has = [&](std::string_view part) {
    return frame.file.find(part) != std::string::npos;
  };
  return frame.function != "_start" && !has("/include/c++/") && !has("/lib/gcc/") &&
         !has("/lib/clang/") && !(frame.file.starts_with("/usr/include/") && has("/bits/"));
}

std::vector<FrameRef> ShownFrames(uint32_t stack, SourceNames& names) {
  const Catalog::Stack& own = names.catalog().stacks()[stack];
  const auto owner = [&](const Catalog::Address& any) { return OwnerOf(any, names.catalog()); };
  const auto first = std::ranges::find(own.addresses, CodeOwner::kProgram, owner);
  std::vector<FrameRef> frames;
  if (first == own.addresses.end() && !own.addresses.empty())
    return {names.At(own, own.addresses.front()).back()};
  // Of our wrappers, only MPI's have the name of what they wrap.
  for (auto called = first; called != own.addresses.begin() && frames.empty();) {
    const Source& frame = names.At(own, *--called).back();
    if (owner(*called) != CodeOwner::kLibprof || frame.function.starts_with("MPI_") ||
        frame.function.starts_with("mpi_"))
      frames.emplace_back(frame);
  }
  for (const Catalog::Address& address : std::span(first, own.addresses.end())) {
    if (owner(address) != CodeOwner::kProgram) continue;
    for (const Source& frame : names.At(own, address)) {
      if (IsProgramsOwn(frame)) AddFrame(frame, frames);
    }
  }
  return frames;
}

std::vector<FrameRef> ProgramFrames(uint32_t stack, SourceNames& names, size_t most) {
  const Catalog::Stack& own = names.catalog().stacks()[stack];
  std::vector<FrameRef> frames;
  for (const Catalog::Address& address : own.addresses) {
    if (frames.size() >= most) break;
    if (OwnerOf(address, names.catalog()) != CodeOwner::kProgram) continue;
    for (const Source& frame : names.At(own, address)) {
      const bool says_little = own.script.empty() ? !frames.empty() && frame.function.empty()
                                                  : frame.line == 0 || IsComprehension(frame);
      if (frames.size() < most && IsProgramsOwn(frame) && !says_little) AddFrame(frame, frames);
    }
  }
  return frames;
}

std::vector<FrameRef> UsersScriptFrames(uint32_t stack, SourceNames& names) {
  const Catalog::Stack& own = names.catalog().stacks()[stack];
  std::vector<FrameRef> frames;
  for (const Catalog::Address& address : own.addresses) {
    if (address.module != Catalog::Address::kInScript) continue;
    for (const Source& frame : names.At(own, address)) {
      if (!IsInstalledScript(frame) && !IsComprehension(frame)) frames.emplace_back(frame);
    }
  }
  return frames;
}

Source RegionSource(uint32_t stack, SourceNames& names) {
  const Catalog::Stack& own = names.catalog().stacks()[stack];
  if (own.addresses.empty()) return {};
  const std::vector<Source>& frames = names.At(own, own.addresses.front());
  const auto frame = std::ranges::find_if(frames, IsProgramsOwn);
  return frame != frames.end() ? *frame : frames.back();
}

}  // namespace libprof
