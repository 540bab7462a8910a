#pragma once

#include "merge/model/selection.h"
#include "merge/read/activity_reader.h"
#include "merge/symbols/source_names.h"
#include "merge/timeline/folded_block.h"
#include "merge/timeline/rows.h"

namespace libprof {

// Draws one rank's OpenMP regions, its sampled functions and its I/O.
class ThreadWriter {
 public:
  ThreadWriter(const RankTrace& rank, SourceNames& names, const Selection& selection,
               Detail& detail, TimelinePlane& plane, RankRows& rows)
      : rank_(rank),
        names_(names),
        selection_(selection),
        detail_(detail),
        plane_(plane),
        rows_(rows) {}

  // It ignores activities of other kinds.
  void WriteOpenMp(const RunActivity& activity);
  // After those. It draws nothing past `end_ns`.
  void WriteSamples(ReadContext& context, int64_t end_ns);

 private:
  struct Sample {
    int64_t at_ns;
    uint32_t stack;
    uint32_t file;
    ThreadState state;
  };
  struct Bar {
    int64_t begin_ns;
    int64_t end_ns;
    NameId type;
  };

  bool Fold(const RunActivity& region);
  void FlushFolded(uint32_t owner);
  std::vector<NameId> TypesOf(const Sample& sample);
  void WriteThread(uint32_t thread, const std::vector<Sample>& samples);
  void Place(const RankRows::Key& row, const Bar& bar, std::span<const Argument> arguments = {});
  Argument Number(const char* name, uint64_t value);

  const RankTrace& rank_;
  SourceNames& names_;
  const Selection& selection_;
  Detail& detail_;
  TimelinePlane& plane_;
  RankRows& rows_;
  std::map<uint32_t, std::string> region_names_;             // By stack.
  std::map<uint32_t, FoldedBlock> blocks_;                   // By the owner of a row.
  std::unordered_map<uint32_t, std::vector<NameId>> types_;  // By stack, outermost first.
};

}  // namespace libprof
