#include "proto/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace libprof {

uint64_t HashBytes(std::string_view bytes) noexcept {
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t HashWords(std::initializer_list<uint64_t> words) noexcept {
  return XXH3_64bits(words.begin(), words.size() * sizeof(uint64_t));
}

}  // namespace libprof
