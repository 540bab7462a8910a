// Picks runs by their labels.
#pragma once

#include "merge/history/record.h"

namespace libprof {

// Runs that count as repeats of one measurement, oldest first.
using Group = std::vector<Record>;

// A tag, or else one of what every run has: name, id, program, command, commit, branch, ranks,
// nodes, gpus and state.
std::optional<std::string> ValueOf(const Record& record, const std::string& key);

// Every key but id and command that any of them has, with how many have each value.
std::map<std::string, std::map<std::string, size_t>> ValuesIn(const std::vector<Record>& records);

// Of all of the text.
std::optional<double> ParseReal(std::string_view text);
// 128x128x64, or one number. Empty if it is neither.
std::vector<double> ParseExtents(std::string_view text);

// key=value, or the same with !=, <, <=, > or >=.
struct Condition {
  std::string key;
  std::string relation;
  std::string value;

  static std::optional<Condition> Parse(const std::string& text);
  bool Holds(const Record& record) const;
};

// A run must meet all of them, but only one of those with = for one key. Throws an Error if no run
// has a key, which is likely misspelt.
std::vector<Record> Filtered(std::vector<Record> records,
                             const std::vector<std::string>& conditions);

// They have the same name, tags, command, ranks and commit.
bool AreAlike(const Record& one, const Record& other);
// And one `prof run` launched both.
bool AreRepeats(const Record& one, const Record& other);
// The newest of the records, with its repeats.
Group NewestLaunch(const std::vector<Record>& records);

// The run with that id, or else those that have that name or meet that condition.
std::vector<Record> Matching(const std::vector<Record>& records, const std::string& word);

// Of `keys`, those by which some runs of one cell differ, and that the keys before do not cover.
std::vector<std::string> KeysThatDiffer(std::vector<std::vector<const Record*>> cells,
                                        const std::vector<std::string>& keys);
// As "backend=NCCL, precision=float32".
std::string LabelOf(const Record& record, const std::vector<std::string>& keys);
// The tags that any of them has but for those, and then name, commit and command.
std::vector<std::string> LabelKeys(const std::vector<Record>& records,
                                   const std::vector<std::string>& but);

}  // namespace libprof
