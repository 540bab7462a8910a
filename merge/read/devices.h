// The GPUs of a run.
#pragma once

#include "merge/model/run.h"

namespace libprof {

// Fills Run::devices. Every rank may call its own "GPU 0", so they are told apart by UUID.
void FindDevices(Run& run);

// Adds a warning for each way in which the GPUs' traces are not whole.
void NoteGpuLosses(Run& run);

// As in "the kernel stencil(double*)" or "a copy".
std::string TextFor(const UnfinishedWork& work);

}  // namespace libprof
