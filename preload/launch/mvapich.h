// MVAPICH's mpirun_rsh passes on only the assignments that stand before the program:
//
//   mpirun_rsh [OPTIONS] -np N (-hostfile FILE | HOST1 ... HOSTN) [NAME=VALUE...] PROGRAM
#pragma once

#include "preload/launch/variables.h"

namespace libprof::launch {

void ForwardByMvapich(Words& words, const Variables& variables);

}  // namespace libprof::launch
