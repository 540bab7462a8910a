// What a source tells a CallRecorder.
#pragma once

#include "collector/channel_counter.h"
#include "collector/function.h"

namespace libprof {

// What a call is aimed at, as far as is known before it runs. See OpenCall.
struct CallTarget {
  uint64_t communicator_handle = 0;
  int64_t peer = kNoArgument;
  int64_t tag = kNoArgument;
};

// A call on its way through a wrapper. Calls may nest.
struct Call {
  const Function* function;
  uintptr_t return_address;  // Or a CallPath's token.
  uint64_t begin_ticks;
  uint64_t end_ticks;   // After the begin.
  uint64_t busy_ticks;  // The thread's time in recorded calls when this one began.
  uintptr_t frame;      // An address in the wrapper's stack frame.
};

// A ShapeKey's peer and tag as the trace stores them, and the counter that numbers its operations.
struct OperationChannel {
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;
  ChannelCounter* counter = nullptr;  // Null for none. It must outlive the last use of the key.
};

}  // namespace libprof
