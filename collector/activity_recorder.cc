#include "collector/activity_recorder.h"

#include <algorithm>

#include "collector/clock.h"
#include "proto/activity_writer.h"
#include "proto/hash.h"

namespace libprof {
namespace {

constexpr size_t kBatchFrameBytes = size_t{256} << 10;
// Of a shape, of the fields around its texts, and of those that end a frame.
constexpr size_t kMaxFieldBytes = 256;

uint64_t HashOf(const ActivityShape& shape) {
  const std::string_view numbers(reinterpret_cast<const char*>(&shape.numbers),
                                 sizeof shape.numbers);
  const auto of = [](std::string_view text) { return text.empty() ? 0 : HashBytes(text); };
  // The different factors keep two shapes apart whose name and detail are swapped.
  return HashBytes(numbers) + 3 * of(shape.name) + 5 * of(shape.detail);
}

size_t StoredBytes(std::string_view text) { return std::min(text.size(), kMaxActivityTextBytes); }

}  // namespace

ActivityRecorder::ActivityRecorder(TraceFile& file, Source source)
    : file_(file),
      buffer_(source != Source::kBatches ? &file.AcquireBuffer(FrameKind::kActivities) : nullptr),
      memory_(buffer_ == nullptr ? kBatchFrameBytes : 0),
      data_(buffer_ != nullptr ? std::span<uint8_t>(buffer_->data) : memory_),
      start_{.source = file.NextSource(), .monotonic = source != Source::kThread} {
  fields_.reserve(kMaxFieldBytes);  // So that Seal cannot fail.
}

ActivityRecorder::~ActivityRecorder() {
  Seal();
  if (buffer_ != nullptr) file_.ReleaseBuffer(*buffer_);
}

void ActivityRecorder::Add(const ActivityShape& shape, const Activity& activity) {
  Add(shape.numbers.kind, HashOf(shape), activity, [&]() -> const ActivityShape& { return shape; });
}

// Decides about an activity that lies outside the window, and counts it if it is left out.
bool ActivityRecorder::IsLeftOut(ActivityKind kind) noexcept {
  if (kind == ActivityKind::kThreadName || kind == ActivityKind::kGap) return false;
  if (kind != ActivityKind::kRangeBegin && kind != ActivityKind::kOpenRange &&
      kind != ActivityKind::kSample)
    file_.CountPausedActivity();
  return true;
}

void ActivityRecorder::MakeRoom(size_t bytes) {
  if (Room() < bytes + kMaxFieldBytes + ActivityEncoder::kMaxRecordBytes) Seal();
  if (definition_bytes_ == 0) Open();
}

ActivityRecorder::KnownShape ActivityRecorder::Define(const ActivityShape& shape, uint64_t hash) {
  MakeRoom(StoredBytes(shape.name) + StoredBytes(shape.detail));
  const uint32_t name = DefineText(shape.name);
  const uint32_t detail = DefineText(shape.detail);
  const auto id = static_cast<uint32_t>(shapes_.size() + 1);
  fields_.clear();
  WriteActivityShape(id, shape.numbers, name, detail, fields_);
  const bool named = !HasStack(shape.numbers.kind) && shape.numbers.kind != ActivityKind::kSample;
  const auto text = [&](uint32_t of) { return of != 0 && named ? stored_texts_[of - 1] : ""; };
  totals_.resize(id);
  totals_.back() = {{shape.numbers.kind, shape.numbers.variant, shape.numbers.IsPageable(),
                     start_.monotonic, text(name), text(detail)}};
  const KnownShape known{id, shape.numbers.bytes};
  shapes_.emplace(hash, known);
  AddDefinitions(fields_);
  return known;
}

uint32_t ActivityRecorder::DefineText(std::string_view text) {
  if (text.empty()) return 0;
  const uint64_t hash = HashBytes(text);
  if (const auto known = texts_.find(hash); known != texts_.end()) return known->second;
  const auto id = static_cast<uint32_t>(texts_.size() + 1);
  fields_.clear();
  WriteActivityText(id, text, fields_);
  stored_texts_.resize(id);
  texts_.emplace(hash, id);
  const auto* const end =
      reinterpret_cast<const char*>(data_.data() + data_.size() - definition_bytes_);
  stored_texts_.back() = {end - StoredBytes(text), end};
  AddDefinitions(fields_);
  return id;
}

void ActivityRecorder::AddDefinitions(std::string_view fields) noexcept {
  definition_bytes_ += fields.size();
  std::ranges::copy(fields, &data_[data_.size() - definition_bytes_]);
}

void ActivityRecorder::Open() {
  start_.clock = Clock::ReadPoint();
  start_.unrecorded = file_.unrecorded_activities();
  start_.paused = file_.paused_activities();
  fields_.clear();
  WriteActivitiesStart(start_, fields_);
  AddDefinitions(fields_);
}

void ActivityRecorder::Seal() noexcept {
  if (definition_bytes_ == 0) return;
  fields_.clear();
  WriteActivitiesEnd(end_, record_bytes_, fields_);
  if (buffer_ != nullptr) {
    const uint64_t begin_ticks = Clock::Now();
    Publish();
    file_.Seal(*buffer_, fields_, totals_);
    file_.AddOverhead(Clock::End(begin_ticks) - begin_ticks);
  } else {
    const std::string_view data(reinterpret_cast<const char*>(data_.data()), data_.size());
    file_.AddActivities({data.substr(data.size() - definition_bytes_), status_, fields_,
                         data.substr(0, record_bytes_)},
                        totals_);
  }
  ++start_.sequence;
  start_.records_before += end_.records;
  end_ = {};
  encoder_ = {};
  record_bytes_ = definition_bytes_ = 0;
  shapes_.clear();
  texts_.clear();
  totals_.clear();
  status_is_new_ = false;
}

void ActivityRecorder::SetStatus(const GpuStatus& status) {
  std::string encoded;
  WriteGpuStatus(status, encoded);
  status_is_new_ = status_is_new_ || encoded != status_;
  status_ = std::move(encoded);
}

void ActivityRecorder::Flush() {
  if (status_is_new_ && definition_bytes_ == 0) Open();
  Seal();
}

}  // namespace libprof
