#include "collector/frame_store.h"

#include <utility>

#include "collector/clock.h"
#include "collector/log.h"
#include "proto/buffer_layout.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

constexpr uint32_t kSummaryFiles = 4;

// Some programs never repeat a range's name. Once the totals hold this many bytes of names, all new
// names share one total. Once they hold as many bytes of call sites, a new site shares the total of
// its function.
constexpr size_t kMaxNameBytesInTotals = size_t{256} << 10;
constexpr size_t kBytesOfTotal = 32;

uint32_t CountSegmentFiles(const ProcessInfo& process, uint64_t spare_files) {
  const uint32_t wanted = process.summary_mode ? kSummaryFiles : kSegmentFiles;
  return spare_files < 2 ? 0 : static_cast<uint32_t>(std::min<uint64_t>(wanted, spare_files));
}

TotalKey Owned(const BasicTotalKey<std::string_view>& key) {
  return {key.kind,      key.variant,           key.special_memory,
          key.monotonic, std::string(key.name), std::string(key.detail)};
}

}  // namespace

FrameStore::FrameStore(const std::string& stem, const ProcessInfo& process, uint64_t spare_files)
    : size_limit_(process.size_limit != 0 ? process.size_limit : Room::kAmple),
      summary_mode_(process.summary_mode),
      files_used_(CountSegmentFiles(process, spare_files)),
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
      if (files_.at(i).file && !stays) files_.at(i).file->Rename(SegmentPath(stem, i));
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
  kept_frames_.reserve(kept_frames_.size() + 1);
  try {
    trace_->Append(frame_);
  } catch (const std::system_error& error) {
    if (!IsOutOfSpace(error)) throw;
    NoteRefusal(error);
    trace_->Append(frame_);
  }
  kept_frames_.push_back({trace_->size() - frame_.size() - start_bytes_, frame_.size()});
}

void FrameStore::Append(FrameKind kind, Pieces pieces, std::span<const FrameTotal> totals) {
  frame_.clear();
  AppendFrame(kind, pieces, frame_);
  try {
    if (Write(totals)) return;
  } catch (const std::system_error& error) {
    if (!IsOutOfSpace(error)) throw;
    NoteRefusal(error);
  }
  // The frame could not be written. A trace may have only one gap, so all segments before the frame
  // are dropped with it.
  Sums sums;
  AddTotals(totals, sums);
  DropSegments(segments_.size());
  NoteDropped(sums, Clock::Now());
  newest_.short_of_room = true;
  TryOpenSegment();
}

// Writes `frame_`. Returns false if there is no room for it.
bool FrameStore::Write(std::span<const FrameTotal> totals) {
  if (!trace_is_closed_ && trace_->size() + frame_.size() <= TraceLimit()) {
    const uint64_t offset = trace_->size() - start_bytes_;
    if (stretches_.empty() || offset > 2 * stretches_.back().offset)
      stretches_.push_back({offset, newest_.gap_begin_ticks});
    trace_->Append(frame_);
    newest_.gap_begin_ticks = Clock::Now();
    AddTotals(totals, stretches_.back().totals);
    return true;
  }
  trace_is_closed_ = true;
  if (files_used_ == 0 || !HasRoomFor(frame_.size())) return false;
  if (segments_.empty() || !totals_are_stated_ ||
      (segments_.back().frame_bytes != 0 &&
       segments_.back().frame_bytes + frame_.size() > SegmentLimit())) {
    DropSegments(CountToDrop(frame_.size()));
    OpenSegment();
  }
  SegmentFile& newest = FileOf(newest_.index - 1);
  newest.file->Append(frame_);
  newest.has_changed = true;
  segments_.back().frame_bytes += frame_.size();
  segments_.back().end_ticks = Clock::Now();
  AddTotals(totals, segments_.back().totals);
  return true;
}

uint64_t FrameStore::SegmentLimit() const {
  return summary_mode_ ? Buffer::kBytes : Limit() / 2 / std::max(files_used_, 1U);
}

// Returns how many of the oldest segments must go before a new one is opened. One file is kept
// empty for the segment after the next, and that file's share of the limit is left for the frames
// that end the trace. Large frames may leave room for fewer segments.
size_t FrameStore::CountToDrop(uint64_t new_bytes) {
  const uint64_t ring_limit = summary_mode_ ? room_ : Limit() / 2 - SegmentLimit();
  size_t kept = 0;
  for (uint64_t bytes = std::max(SegmentLimit(), new_bytes);
       kept < segments_.size() && kept + 2 < files_used_; ++kept) {
    bytes += FileOf(newest_.index - 1 - kept).file->size();
    if (bytes > ring_limit) break;
  }
  return segments_.size() - kept;
}

void FrameStore::NoteDropped(const Sums& totals, uint64_t end_ticks) {
  for (size_t at = 0; at < totals.size(); ++at) {
    if (totals[at].count != 0) newest_.dropped[*keys_[at]].Add(totals[at]);
  }
  newest_.modules = modules_.Message();
  newest_.gap_end_ticks = std::max(newest_.gap_end_ticks, end_ticks);
  newest_.short_of_room |= !totals.empty() && !summary_mode_ && room_ < size_limit_;
  totals_are_stated_ = totals_are_kept_ = false;
  trace_is_closed_ = true;
}

// The files of the dropped segments stay as they are until a newer segment has their totals.
void FrameStore::DropSegments(size_t count) {
  for (; count != 0; --count) {
    NoteDropped(segments_.front().totals, segments_.front().end_ticks);
    segments_.pop_front();
    FileOf(newest_.first_kept++).is_dropped = true;
  }
}

// The files are used again, since making one is slow on a parallel file system. They keep their
// header: ext4 takes a file cut to nothing for one being replaced, and writes it out.
void FrameStore::EmptyDropped(bool keeping_totals) {
  for (SegmentFile& segment : files_) {
    if (!segment.is_dropped) continue;
    segment.file->Truncate(keeping_totals ? segment.start_bytes : kFileHeaderBytes);
    segment.is_dropped = keeping_totals;
  }
}

void FrameStore::OpenSegment() {
  std::string message;
  WriteSegment(newest_, message);
  std::string start;
  AppendFileHeader(start);
  AppendFrame(FrameKind::kSegment, {message}, start);
  SegmentFile& next = FileOf(newest_.index);
  if (!next.file)
    next.file = std::make_unique<OwnedFile>(SegmentPath(stem_, newest_.index % files_used_));
  if (next.file->size() > kFileHeaderBytes) next.file->Truncate(kFileHeaderBytes);
  next.is_dropped = false;
  next.file->Append(std::string_view(start).substr(next.file->size()));
  next.start_bytes = start.size();
  next.has_changed = true;

  segments_.emplace_back();
  ++newest_.index;
  totals_are_stated_ = true;
  EmptyDropped(/*keeping_totals=*/false);
}

// A failure loses nothing yet: the next frame tries again, and so does the end.
void FrameStore::TryOpenSegment() noexcept {
  try {
    if (files_used_ != 0) OpenSegment();
  } catch (const std::exception& error) {
    log::Debug(error.what());
  }
}

void FrameStore::KeepTotals() {
  if (totals_are_stated_ || totals_are_kept_) return;
  EmptyDropped(/*keeping_totals=*/true);
  std::string message;
  WriteSegment(newest_, message);
  totals_are_kept_ = true;  // Unless Keep has to drop more.
  try {
    Keep(FrameKind::kSegment, {message});
  } catch (...) {
    totals_are_kept_ = false;
    throw;
  }
}

void FrameStore::Consolidate(const ReadingFiles& readings, bool on_network) {
  // Only a full disk leaves the totals unwritten. A dropped segment's file may then hold the best
  // totals that there are, so all files stay.
  if (!totals_are_stated_ && !totals_are_kept_) return;
  // The other files go first, while the newest segment still says that they were dropped.
  std::array<bool, kSegmentFiles> is_kept{};
  for (uint64_t index = newest_.first_kept; index < newest_.index; ++index)
    is_kept.at(index % files_used_) = true;
  for (uint32_t i = 0; i < kSegmentFiles; ++i) {
    if (files_.at(i).file && !is_kept.at(i)) files_.at(i).file->Discard();
  }
  AppendixWriter appendix(*trace_, on_network);
  for (uint64_t index = newest_.first_kept; index < newest_.index; ++index) {
    const auto number = static_cast<uint32_t>(index % files_used_);
    appendix.MoveSegment(number, *files_.at(number).file, files_.at(number).start_bytes);
  }
  appendix.MoveReadings(readings);
}

void FrameStore::CutTrace() {
  size_t left = stretches_.size();
  uint64_t offset = trace_->size() - start_bytes_;
  while (left != 0 && offset > TraceLimit()) offset = stretches_[--left].offset;
  if (left == stretches_.size()) return;

  const auto first_moved = std::ranges::lower_bound(kept_frames_, offset, {}, &KeptFrame::offset);
  const std::span moved(first_moved, kept_frames_.end());
  std::string frames;
  for (const KeptFrame& frame : moved)
    frames += trace_->Read(start_bytes_ + frame.offset, frame.bytes);
  // The frames that must be kept are written over the removed ones. Appending them later could
  // fail, since the job may take the freed space at once.
  trace_->Truncate(start_bytes_ + offset + frames.size());
  const uint64_t end_ticks = std::exchange(newest_.gap_begin_ticks, stretches_[left].begin_ticks);
  for (; stretches_.size() > left; stretches_.pop_back())
    NoteDropped(stretches_.back().totals, end_ticks);
  uint64_t end = offset;
  for (KeptFrame& frame : moved) frame.offset = std::exchange(end, end + frame.bytes);
  trace_->Overwrite(start_bytes_ + offset, frames);
}

void FrameStore::GiveBack() {
  const bool has_frames =
      std::ranges::any_of(segments_, [](const Segment& any) { return any.frame_bytes != 0; });
  if (!has_frames && stretches_.empty()) return;
  DropSegments(CountToDrop(0));
  EmptyDropped(/*keeping_totals=*/true);
  CutTrace();
  if (!totals_are_stated_) TryOpenSegment();
}

void FrameStore::NoteRefusal(const std::system_error& error) {
  if (error.code().value() == EDQUOT) ceiling_ = std::min(ceiling_, bytes() / 10);
  room_ = 0;
  GiveBack();
}

// The other ranks' writing changes the share a little all the time, so nothing is removed until the
// files are a quarter over it.
void FrameStore::SetRoom(uint64_t bytes) {
  room_ = std::min(bytes, ceiling_);
  if (this->bytes() > room_ + room_ / 4) GiveBack();
}

uint64_t FrameStore::bytes() const {
  uint64_t sum = trace_->size();
  for (const SegmentFile& segment : files_) sum += segment.file ? segment.file->size() : 0;
  return sum;
}

size_t FrameStore::IndexOf(BasicTotalKey<std::string_view> key) {
  if (const auto known = indices_.find(key); known != indices_.end()) return known->second;
  const bool is_call = key.kind == ActivityKind::kNone;
  size_t& bytes = is_call ? site_bytes_ : name_bytes_;
  if (bytes >= kMaxNameBytesInTotals) {
    if (!is_call) key.name = kOtherNames;
    key.detail = {};
    if (const auto known = indices_.find(key); known != indices_.end()) return known->second;
  }
  if (keys_.size() == keys_.capacity()) keys_.reserve(2 * keys_.size() + 1);
  keys_.push_back(&indices_.emplace(Owned(key), keys_.size()).first->first);
  bytes += key.name.size() + key.detail.size() + kBytesOfTotal;
  return keys_.size() - 1;
}

void FrameStore::AddTotals(std::span<const FrameTotal> totals, Sums& sums) {
  for (const auto& [key, total] : totals) {
    const size_t index = IndexOf(key);
    if (index >= sums.size()) sums.resize(index + 1);
    sums[index].Add(total);
  }
}

std::vector<int> FrameStore::TakeChangedDescriptors() {
  std::vector<int> descriptors;
  if (std::exchange(synced_bytes_, trace_->size()) != trace_->size()) {
    descriptors.push_back(trace_->descriptor());
  }
  for (SegmentFile& segment : files_) {
    if (std::exchange(segment.has_changed, false))
      descriptors.push_back(segment.file->descriptor());
  }
  return descriptors;
}

void FrameStore::Close() noexcept {
  trace_->Close();
  for (const SegmentFile& segment : files_) {
    if (segment.file) segment.file->Close();
  }
}

bool FrameStore::CloseDeleted() noexcept {
  for (const SegmentFile& segment : files_) {
    if (segment.file) segment.file->CloseIfDeleted();
  }
  return trace_->CloseIfDeleted();
}

}  // namespace libprof
