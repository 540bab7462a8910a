#include "proto/activity_codec.h"

#include "proto/event_decoder.h"

namespace libprof {

bool ActivityDecoder::Next() {
  if (cursor_ == end_) return false;
  const auto number = [this] { return protozero::decode_varint(&cursor_, end_); };
  const auto step = [&] { return static_cast<uint64_t>(protozero::decode_zigzag64(number())); };
  try {
    const uint64_t head = number();
    shape_ = head >> 1;
    activity_.begin += step();
    activity_.duration = number();
    activity_.id += step();
    activity_.value = (head & 1) != 0 ? number() : 0;
  } catch (const protozero::exception&) {
    throw DecodeError("a record is cut short");
  }
  if (activity_.begin + activity_.duration < activity_.begin) {
    throw DecodeError("a time is out of range");
  }
  return true;
}

}  // namespace libprof
