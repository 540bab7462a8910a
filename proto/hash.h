// Hashes whose values are stored in traces, and so may never change.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace libprof {

uint64_t HashBytes(std::string_view bytes) noexcept;
uint64_t HashWords(std::initializer_list<uint64_t> words) noexcept;

}  // namespace libprof
