// A run's files on disk: how much room they take, and the removal of those that pruning takes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace libprof {

// Of all files in the run's folder, its timelines' and its exports'. Links are not followed.
uint64_t BytesOfRun(const std::filesystem::path& run_folder);

// An open folder. What is done through it stays inside, even if its path is changed meanwhile.
class Folder {
 public:
  // `base` may be a link, and no part of `inside` may. Throws an Error with the reason if the
  // folder cannot be opened, is another user's or is read-only.
  Folder(const std::filesystem::path& base, const std::filesystem::path& inside);
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const std::filesystem::path& path() const { return path_; }
  // Both return false if the file has gone already, and throw an Error for any other failure.
  bool Remove(const std::string& name) const;
  bool Rename(const std::string& name, const std::string& new_name) const;
  // Waits until that file and the folder's own entries are on the disk.
  void Sync(const std::string& name) const;

 private:
  bool Succeeded(int result, const std::string& name) const;

  std::filesystem::path path_;
  int fd_;
};

// The files of one run that libprof wrote and that pruning removes, as they are at this moment.
class PrunableFiles {
 public:
  // Throws an Error with the reason if the run's files are not to be touched.
  explicit PrunableFiles(const std::filesystem::path& run_folder);

  bool empty() const { return in_run_.empty() && timelines_.empty(); }
  uint64_t bytes() const;
  // Why the run's timelines are left out. Empty unless they are.
  const std::string& timelines_warning() const { return timelines_warning_; }

  // From the first step on, the run reads as having no traces. Whatever an interruption leaves is
  // found again, and any number of processes may do this at once. `freed_bytes` grows as files go,
  // so that it is right after an Error too.
  void Remove(uint64_t& freed_bytes) const;

 private:
  struct Entry {
    std::string name;
    uint64_t bytes = 0;
  };

  void ListRun();
  void ListTimelines();
  void RemoveTimelines(uint64_t& freed_bytes) const;

  Folder folder_;
  std::filesystem::path log_directory_;
  std::filesystem::path timeline_folder_;  // From the log directory.
  std::vector<Entry> in_run_;
  std::vector<Entry> timelines_;
  std::string timelines_warning_;
};

}  // namespace libprof
