// Turns what PyTorch does on a thread into the ranges of phases and steps.
// docs/reference/frameworks.md defines them.
//
// Threads: each function is about the calling one. They are not inlined, as unwinding.h demands.
#pragma once

#include "proto/training.h"

namespace libprof::torch {

// Whether this is a thread on which autograd runs a GPU's part of a backward pass.
[[gnu::noinline]] bool IsOfAutograd() noexcept;

// These may nest, and only the outermost of a phase counts. Loading data, a backward pass and an
// optimizer's step show that the process is training, and start its trace.
[[gnu::noinline]] void BeginPhase(Phase phase) noexcept;
[[gnu::noinline]] void EndPhase(Phase phase) noexcept;

// Autograd has recorded an operation. Where no wrapper of the model says so, those that lead up to
// a backward pass are its forward pass.
[[gnu::noinline]] void NoteGraphNode() noexcept;

// A checkpoint has no end if saving it fails, so it is recorded only when it has one.
[[gnu::noinline]] void BeginSaving() noexcept;
[[gnu::noinline]] void EndSaving() noexcept;

// The last step has no next one to end it.
void EndSteps() noexcept;

}  // namespace libprof::torch
