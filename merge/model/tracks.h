#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "merge/base/pack.h"
#include "merge/model/tick_scale.h"

namespace libprof {

// What does one thing at a time: a thread, or a rank's stream on a GPU.
struct Track {
  uint32_t rank = 0;               // An index into Run::ranks.
  std::optional<uint32_t> thread;  // An index into its threads, if it makes MPI calls.
  bool is_stream = false;
  bool runs_script = false;  // The main thread of a training job. Another may make more calls.
  // Any other thread of such a job, such as NCCL's watchdog. It lasts as long as the script does.
  bool is_helper = false;
  uint32_t id = 0;  // As in its Key.

  int64_t begin_ns = kNeverNs;  // Of all that is known of it.
  int64_t end_ns = kLongAgoNs;
  std::optional<int64_t> started_ns;    // When MPI_Init returned.
  std::optional<int64_t> finalizes_ns;  // When it entered MPI_Finalize.
  int64_t finalized_ns = 0;             // And when that returned.
  uint64_t calls = 0;                   // Or pieces of work.
  int64_t busy_ns = 0;                  // In them, less MPI's start and end.
  // The most that a call began before its chunk did, as one that runs callbacks can.
  int64_t reach_back_ns = 0;

  void Cover(int64_t from_ns, int64_t to_ns) {
    begin_ns = std::min(begin_ns, from_ns);
    end_ns = std::max(end_ns, to_ns);
  }
  bool IsEmpty() const { return begin_ns > end_ns; }
  bool IsUsed() const { return thread || !IsEmpty(); }
};

// A run's tracks: MPI's threads by rank, and then the other threads and the streams by rank. Those
// of a Run say only what they are, and an analysis fills in a copy. Threads may change those of
// different ranks at once.
class Tracks {
 public:
  struct Key {
    static constexpr uint32_t kOnHost = ~uint32_t{0};

    uint32_t device = kOnHost;  // An index into Run::devices.
    uint32_t id = 0;            // Of the stream, or the system's of the thread.

    auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  Tracks() = default;
  explicit Tracks(size_t ranks) : ranks_(ranks) {}

  // One that is no thread of MPI's is left out if the rank has its key already.
  void Add(uint32_t rank, const Key& key, std::optional<uint32_t> thread, bool runs_script = false);

  uint32_t size() const { return static_cast<uint32_t>(tracks_.size()); }
  // Once they are filled in: MPI's threads, and the others that have anything on them.
  size_t CountUsed() const { return std::ranges::count_if(tracks_, &Track::IsUsed); }
  Track& operator[](uint32_t track) { return tracks_[track]; }
  const Track& operator[](uint32_t track) const { return tracks_[track]; }
  const std::vector<uint32_t>& OfRank(uint32_t rank) const { return ranks_[rank].tracks; }
  uint32_t OfThread(uint32_t rank, uint32_t thread) const { return OfRank(rank)[thread]; }
  std::optional<uint32_t> Find(uint32_t rank, const Key& key) const;
  // These are for what the rank's activities name.
  uint32_t OfOsThread(uint32_t rank, uint32_t id) const {
    return ranks_[rank].by_key.at({.id = id});
  }
  uint32_t OfStream(uint32_t rank, uint32_t device, uint32_t stream) const {
    return ranks_[rank].by_key.at({device, stream});
  }

  // The thread that stands for the rank: the one that is longest in MPI or, with none, in CUDA. A
  // training job's is the one that runs its script.
  std::optional<uint32_t> Main(uint32_t rank) const { return ranks_[rank].main; }
  // Keeps that true, after a track has grown.
  void NoteGrowth(uint32_t track);

  template <typename Archive>
  void serialize(Archive& archive) {
    archive(tracks_, ranks_);
  }

 private:
  struct Rank {
    std::vector<uint32_t> tracks;
    std::map<Key, uint32_t> by_key;
    std::optional<uint32_t> main;

    template <typename Archive>
    void serialize(Archive& archive) {
      archive(tracks, by_key, main);
    }
  };

  std::vector<Track> tracks_;
  std::vector<Rank> ranks_;
};

}  // namespace libprof
