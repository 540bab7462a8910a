#include "collector/frame_store.h"

#include <limits>
#include <utility>

#include "collector/clock.h"
#include "proto/buffer_layout.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();
constexpr uint32_t kSummaryFiles = 4;

// Some programs never repeat a range's name. Past this much, new names share one total.
constexpr size_t kMaxNameBytesInTotals = size_t{256} << 10;
constexpr size_t kBytesOfTotal = 32;

uint64_t TraceLimit(const ProcessInfo& process) {
  if (process.summary_mode) return 0;
  return process.size_limit != 0 ? process.size_limit / 2 : kNoLimit;
}

TotalKey Owned(const BasicTotalKey<std::string_view>& key) {
  return {key.kind,      key.variant,           key.special_memory,
          key.monotonic, std::string(key.name), std::string(key.detail)};
}

}  // namespace

// The share of the one empty file is left for the frames that end the trace.
FrameStore::FrameStore(const std::string& stem, const ProcessInfo& process)
    : trace_limit_(TraceLimit(process)),
      segment_limit_(process.summary_mode ? Buffer::kBytes : trace_limit_ / kSegmentFiles),
      ring_limit_(process.summary_mode ? kNoLimit : segment_limit_ * (kSegmentFiles - 1)),
      files_used_(process.summary_mode ? kSummaryFiles : kSegmentFiles),
      stem_(stem),
      trace_(CreateTrace(stem, process)),
      start_bytes_(trace_->size()),
      newest_{.process_id = process.id, .gap_begin_ticks = process.start.ticks} {}

std::unique_ptr<OwnedFile> FrameStore::CreateTrace(const std::string& stem,
                                                   const ProcessInfo& process) {
  std::string message;
  WriteProcess(process, message);
  frame_.reserve(Buffer::kBytes);
  frame_.clear();
  AppendFileHeader(frame_);
  AppendFrame(FrameKind::kProcess, {message}, frame_);
  auto trace = std::make_unique<OwnedFile>(stem + std::string(kTraceSuffix));
  try {
    trace->Append(frame_);
  } catch (...) {
    trace->Remove();
    throw;
  }
  return trace;
}

// The trace is copied, so that it still has one Process frame, at its start. A kill in between
// leaves two traces with one process id, of which a reader takes one.
void FrameStore::MoveTo(const std::string& stem, const ProcessInfo& process,
                        const std::function<void()>& move_others) {
  const bool stays = stem == stem_;
  std::unique_ptr<OwnedFile> moved =
      CreateTrace(stays ? stem + ".new-" + std::to_string(process.pid) : stem, process);
  const uint64_t start_bytes = moved->size();
  try {
    moved->AppendFrom(*trace_, start_bytes_);
    if (stays) moved->Rename(trace_->path());
    move_others();
    for (uint32_t i = 0; i < kSegmentFiles; ++i) {
      if (files_.at(i) && !stays) files_.at(i)->Rename(SegmentPath(stem, i));
    }
  } catch (...) {
    if (moved->path() != trace_->path()) moved->Remove();
    throw;
  }
  if (!stays) trace_->Remove();
  trace_ = std::move(moved);
  start_bytes_ = start_bytes;
  synced_bytes_ = 0;
  stem_ = stem;
}

void FrameStore::Keep(FrameKind kind, Pieces pieces) {
  frame_.clear();
  AppendFrame(kind, pieces, frame_);
  trace_->Append(frame_);
}

void FrameStore::Append(FrameKind kind, Pieces pieces, std::span<const FrameTotal> totals) {
  frame_.clear();
  AppendFrame(kind, pieces, frame_);
  if (segments_.empty() && trace_->size() + frame_.size() <= trace_limit_) {
    trace_->Append(frame_);
    newest_.gap_begin_ticks = Clock::Now();
    return;
  }
  if (segments_.empty() || (segments_.back().frame_bytes != 0 &&
                            segments_.back().frame_bytes + frame_.size() > segment_limit_)) {
    OpenSegment();
  }
  FileOf(newest_.index)->Append(frame_);
  changed_files_ |= 1U << newest_.index % files_used_;
  segments_.back().frame_bytes += frame_.size();
  segments_.back().end_ticks = Clock::Now();
  AddTotals(totals);
}

// One file stays empty, for the segment after the next. Large frames may leave room for fewer.
size_t FrameStore::CountToDrop() {
  size_t kept = 0;
  for (uint64_t bytes = std::max<uint64_t>(segment_limit_, frame_.size());
       kept < segments_.size() && kept + 2 < files_used_; ++kept) {
    bytes += FileOf(newest_.index - kept)->size();
    if (bytes > ring_limit_) break;
  }
  return segments_.size() - kept;
}

void FrameStore::OpenSegment() {
  const size_t drop = CountToDrop();
  SegmentInfo next = newest_;
  next.index += segments_.empty() ? 0 : 1;
  next.first_kept += drop;
  for (size_t i = 0; i < drop; ++i) {
    for (const auto& [key, total] : segments_[i].totals) next.dropped[key].Add(total);
    next.gap_end_ticks = std::max(next.gap_end_ticks, segments_[i].end_ticks);
  }
  std::string message;
  WriteSegment(next, message);
  std::string start;
  AppendFileHeader(start);
  AppendFrame(FrameKind::kSegment, {message}, start);

  // The files are used again, since making one is slow on a parallel file system. They keep their
  // header: ext4 takes a file cut to nothing for one being replaced, and writes it out.
  std::unique_ptr<OwnedFile>& file = FileOf(next.index);
  if (!file) file = std::make_unique<OwnedFile>(SegmentPath(stem_, next.index % files_used_));
  if (file->size() > kFileHeaderBytes) file->Truncate(kFileHeaderBytes);
  file->Append(std::string_view(start).substr(file->size()));

  segments_.emplace_back();
  segments_.erase(segments_.begin(), segments_.begin() + static_cast<ptrdiff_t>(drop));
  newest_ = std::move(next);
  for (size_t i = 1; i <= drop; ++i) FileOf(newest_.first_kept - i)->Truncate(kFileHeaderBytes);
}

void FrameStore::AddTotals(std::span<const FrameTotal> totals) {
  Totals& sums = segments_.back().totals;
  for (auto [key, total] : totals) {
    if (key.kind != ActivityKind::kNone && !names_.contains(key)) {
      if (name_bytes_ < kMaxNameBytesInTotals) {
        names_[Owned(key)];
        name_bytes_ += key.name.size() + key.detail.size() + kBytesOfTotal;
      } else {
        key.name = kOtherNames;
        key.detail = {};
      }
    }
    const auto known = sums.find(key);
    (known != sums.end() ? known->second : sums[Owned(key)]).Add(total);
  }
}

std::vector<int> FrameStore::TakeChangedDescriptors() {
  std::vector<int> descriptors;
  if (std::exchange(synced_bytes_, trace_->size()) != trace_->size()) {
    descriptors.push_back(trace_->descriptor());
  }
  for (uint32_t i = 0; i < kSegmentFiles; ++i) {
    if ((changed_files_ >> i & 1) != 0) descriptors.push_back(files_.at(i)->descriptor());
  }
  changed_files_ = 0;
  return descriptors;
}

void FrameStore::Close() noexcept {
  trace_->Close();
  for (const std::unique_ptr<OwnedFile>& file : files_) {
    if (file) file->Close();
  }
}

}  // namespace libprof
