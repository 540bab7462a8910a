#pragma once

#include "merge/history/store.h"
#include "merge/history/views/views.h"

namespace libprof {

// The runs that a command line names. It tells what was amiss when it goes: also before an error,
// which that may explain. All but Listed give runs with their summaries.
class Archive {
 public:
  explicit Archive(const std::vector<std::string>& places, Copies copies = Copies::kAsOne);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive();

  Warnings& warnings() { return warnings_; }
  const std::vector<Record>& Listed();

  // All that any word matches, or with no word all, and that meet the conditions.
  std::vector<Record> Named(const std::vector<std::string>& words,
                            const std::vector<std::string>& where);
  // What one word means, as repeats of one measurement. Separate launches count only with `pool`.
  Group Choose(const std::string& word, const std::vector<std::string>& where, bool pool);
  Group Newest(const std::vector<std::string>& where);
  // Of the first directory that has one.
  Group Baseline();

  // Drops the earlier attempts that did not finish. The newest is what the user means.
  void DropFailedAttempts(const std::string& label, bool must_finish, Group& group);
  // Those that finished and have the metric. It says how many did not.
  std::vector<Record> Usable(std::vector<Record> records, const Metric& metric);
  void WarnOfNotes(const std::vector<Record>& records, const Metric& metric);

 private:
  std::vector<Record> Summarised(std::vector<Record> records);
  std::vector<Record> Narrowed(std::vector<Record> records, const std::vector<std::string>& where);

  std::vector<std::filesystem::path> places_;
  Copies copies_;
  std::optional<std::vector<Record>> listed_;
  Warnings warnings_;
};

}  // namespace libprof
