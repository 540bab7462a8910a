// Lets a wrapper learn that an exception is passing through it, and leaves that exception alone.
//
// The program's unwinder must never call into our private C++ runtime. So a frame of ours that an
// exception can pass through must not catch anything or hold an object with a destructor. Nor may a
// noexcept function that calls other functions be inlined into such a frame.
#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace libprof::torch {

// Runs `run(context)`. If that throws, `on_throw(context)` is called as the stack is unwound.
void RunWatched(void (*run)(void*), void (*on_throw)(void*) noexcept, void* context);

// An object of PyTorch's that is returned through memory and can be moved by copying its words,
// such as a smart pointer or a vector. Its owner changes hands, and is never destroyed here.
template <size_t kWords>
struct Returned {
  Returned() = default;
  // A user-provided copy constructor is what makes the ABI return the object through memory.
  Returned(const Returned& other) : words(other.words) {}  // NOLINT(modernize-use-equals-default)
  Returned& operator=(const Returned&) = delete;
  ~Returned() = default;

  std::array<void*, kWords> words{};
};

// Calls `forward`, and then `scope.End()`, or `scope.Fail()` if it has thrown.
template <typename Scope, typename Forward>
[[gnu::always_inline]] inline void Within(Scope& scope, Forward forward) {
  static_assert(std::is_trivially_destructible_v<Scope>);
  struct Context {
    Scope& scope;
    Forward& forward;
  } context{scope, forward};
  RunWatched([](void* own) { static_cast<Context*>(own)->forward(); },
             [](void* own) noexcept { static_cast<Context*>(own)->scope.Fail(); }, &context);
  scope.End();
}

}  // namespace libprof::torch
