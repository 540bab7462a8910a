// The record stream of an Activities frame. docs/development/trace-format.md has the grammar.
#pragma once

#include <protozero/varint.hpp>
#include <string_view>

#include "proto/activities.h"
#include "proto/event_encoder.h"

namespace libprof {

class ActivityEncoder {
 public:
  static constexpr size_t kMaxRecordBytes = 5 * 10 + 1;

  [[gnu::always_inline]] uint8_t* Add(uint8_t* out, uint32_t shape,
                                      const Activity& activity) noexcept {
    out = encode::Varint(out, uint64_t{shape} << 1 | (activity.value != 0 ? 1 : 0));
    out = encode::Difference(out, last_.begin, activity.begin);
    out = encode::Varint(out, activity.duration);
    out = encode::Difference(out, last_.id, activity.id);
    last_ = activity;
    return activity.value != 0 ? encode::Varint(out, activity.value) : out;
  }

 private:
  Activity last_;
};

// Throws DecodeError on a malformed stream. Shape ids are not checked here.
class ActivityDecoder {
 public:
  // `records` must outlive the decoding.
  explicit ActivityDecoder(std::string_view records)
      : cursor_(records.data()), end_(cursor_ + records.size()) {}

  // False at the end.
  bool Next();

  uint64_t shape() const { return shape_; }
  const Activity& activity() const { return activity_; }

 private:
  const char* cursor_;
  const char* end_;
  uint64_t shape_ = 0;
  Activity activity_;
};

}  // namespace libprof
