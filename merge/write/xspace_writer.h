#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "merge/base/file.h"

namespace libprof {

// Streams an XSpace of one plane into a file, a line at a time. Lengths are filled in afterwards,
// so only the plane's metadata stays in memory. Text is made Printable.
class XSpaceWriter {
 public:
  using Id = int64_t;

  struct Stat {
    enum class Kind : uint8_t { kUnsigned, kText };

    Id name;
    Kind kind;
    uint64_t value;  // For text, an Id from InternText.
  };

  // Throws an Error rather than pass the 2 GiB that XProf can read.
  XSpaceWriter(File& file, std::string_view plane_name);

  // Stats' names and text values.
  Id InternText(const std::string& text);
  Id AddEventType(std::string_view name, std::string_view display_name,
                  const std::vector<Stat>& shared_stats);

  // Lines are shown in the order that they are begun.
  void BeginLine(std::string_view name);
  void AddEvent(Id type, int64_t begin_ps, int64_t duration_ps, const std::vector<Stat>& stats);
  void Finish(std::string_view host, const std::vector<std::string>& warnings);

  uint64_t events() const { return events_; }

 private:
  uint64_t BeginMessage(int field);
  void EndMessage(uint64_t length_at);
  void EndLine();
  void Flush();

  File& file_;
  std::string pending_;
  uint64_t flushed_ = 0;
  uint64_t plane_length_at_ = 0;
  uint64_t line_length_at_ = 0;  // 0 outside a line.
  Id lines_ = 0;
  Id event_types_ = 0;
  uint64_t events_ = 0;
  std::string metadata_;  // Fields of the plane.
  std::unordered_map<std::string, Id> texts_;
};

}  // namespace libprof
