// Why something is not traced. The job says it at once, and its reports say it again.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "proto/messages.h"
#include "proto/text.h"

namespace libprof {

// The cause and the remedy, for a rank that cannot start its trace.
inline std::string WhyUnwritten(const std::error_code& error) {
  if (error.value() != ENOSPC && error.value() != EDQUOT)
    return error.message() + ". Set LIBPROF_DIR to a folder that every rank can write.";
  return error.message() +
         ", or too few inodes beside those that the job may need. Make room there (`df` and "
         "`df -i` show how much there is), or set LIBPROF_DIR to another disk.";
}

inline std::string NoteText(const NoteInfo& note) {
  const std::string module = note.module.empty() ? "the program" : ShellWord(note.module);
  switch (note.kind) {
    case NoteInfo::Kind::kBypass:
      return "the first MPI calls of " + module +
             " may have escaped: it was loaded with RTLD_DEEPBIND, or its Fortran names do not end "
             "in one underscore. It is traced from the program's next MPI call from a new place. "
             "To trace all of it, add it to the end of LD_PRELOAD.";
    case NoteInfo::Kind::kEarlierTool:
      return module +
             " takes some MPI functions before libprof, so their calls are not traced. If it is "
             "preloaded, put libprof.so first in LD_PRELOAD.";
    case NoteInfo::Kind::kSecondMpi:
      return "the calls of " + module + " are not traced: it is a second MPI in one process.";
    case NoteInfo::Kind::kUnfitTorch:
      return "PyTorch " + module +
             " does not fit libprof's hooks, so its collectives, steps and phases are not traced. "
             "Its samples and memory are. Use PyTorch 2.11 or later, or else a newer libprof.";
    case NoteInfo::Kind::kUnknown:
      break;
  }
  return "some calls of " + module + " are not traced. A newer prof can say why.";
}

}  // namespace libprof
