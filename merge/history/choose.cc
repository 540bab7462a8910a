#include "merge/history/choose.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "merge/base/error.h"

namespace libprof {
namespace {

constexpr size_t kShortCommit = 10;

Tags BuiltIn(const Record& record) {
  return {{"name", record.name},
          {"id", record.id},
          {"program", record.Program()},
          {"command", fmt::format("{}", fmt::join(record.command, " "))},
          {"commit", record.commit.substr(0, kShortCommit)},
          {"branch", record.branch},
          {"ranks", std::to_string(record.ranks)},
          {"nodes", record.nodes != 0 ? std::to_string(record.nodes) : ""},
          {"gpus", std::to_string(record.gpus)},
          {"state", record.state}};
}

void RequireKey(const std::vector<Record>& records, const std::string& key) {
  if (records.empty() || BuiltIn({}).contains(key) ||
      std::ranges::any_of(records, [&](const Record& one) { return one.tags.contains(key); })) {
    return;
  }
  std::vector<std::string> keys;
  for (const auto& [known, values] : ValuesIn(records)) keys.push_back(ShellWord(known));
  throw Error(
      fmt::format("no run has the tag {}.\nThey have {}.", ShellWord(key), fmt::join(keys, ", ")));
}

}  // namespace

std::optional<std::string> ValueOf(const Record& record, const std::string& key) {
  if (const auto tag = record.tags.find(key); tag != record.tags.end()) return tag->second;
  std::string value = BuiltIn(record)[key];
  return value.empty() ? std::nullopt : std::optional(std::move(value));
}

std::map<std::string, std::map<std::string, size_t>> ValuesIn(const std::vector<Record>& records) {
  std::map<std::string, std::map<std::string, size_t>> values;
  for (const Record& record : records) {
    Tags all = record.tags;
    for (const auto& [key, value] : BuiltIn(record)) {
      if (!value.empty() && key != "id" && key != "command") all.emplace(key, value);
    }
    for (const auto& [key, value] : all) ++values[key][value];
  }
  return values;
}

std::optional<double> ParseReal(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole = error == std::errc() && end == text.data() + text.size();
  return whole && std::abs(value) < 1e30 ? std::optional(value) : std::nullopt;
}

std::vector<double> ParseExtents(std::string_view text) {
  std::vector<double> extents;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find_first_of("xX*", begin), text.size());
    const std::optional<double> extent = ParseReal(text.substr(begin, end - begin));
    if (!extent || *extent <= 0 || extents.size() == 8) return {};
    extents.push_back(*extent);
    begin = end + 1;
  }
  return extents;
}

std::optional<Condition> Condition::Parse(const std::string& text) {
  const size_t at = std::min(text.find_first_of("=<>"), text.find("!="));
  if (at == 0 || at == std::string::npos) return std::nullopt;
  const size_t length = text[at] != '=' && text[at + 1] == '=' ? 2 : 1;
  Condition condition{text.substr(0, at), text.substr(at, length), text.substr(at + length)};
  if ((text[at] == '<' || text[at] == '>') && !ParseReal(condition.value)) return std::nullopt;
  return condition;
}

bool Condition::Holds(const Record& record) const {
  const std::optional<std::string> own = ValueOf(record, key);
  if (relation == "=" || relation == "!=") {
    const bool by_prefix = key == "commit" && !record.tags.contains(key) && !value.empty();
    return (by_prefix ? record.commit.starts_with(value) : own.value_or("") == value) ==
           (relation == "=");
  }
  const std::optional<double> number = ParseReal(own.value_or(""));
  const double bound = ParseReal(value).value_or(0);
  if (!number) return false;
  if (*number == bound) return relation.ends_with('=');
  return (*number < bound) == relation.starts_with('<');
}

std::vector<Record> Filtered(std::vector<Record> records,
                             const std::vector<std::string>& conditions) {
  std::map<std::string, std::vector<Condition>> choices;
  for (const std::string& text : conditions) {
    const Condition condition = Condition::Parse(text).value();
    RequireKey(records, condition.key);
    choices[condition.relation == "=" ? condition.key : text].push_back(condition);
  }
  for (const auto& choice : choices) {
    std::erase_if(records, [&](const Record& record) {
      return std::ranges::none_of(choice.second,
                                  [&](const Condition& one) { return one.Holds(record); });
    });
  }
  return records;
}

bool AreAlike(const Record& one, const Record& other) {
  const auto labels = [](const Record& record) {
    return std::tie(record.name, record.tags, record.command, record.ranks, record.commit);
  };
  return labels(one) == labels(other);
}

bool AreRepeats(const Record& one, const Record& other) {
  return !one.invocation.empty() && one.invocation == other.invocation && AreAlike(one, other);
}

Group NewestLaunch(const std::vector<Record>& records) {
  Group group;
  std::ranges::copy_if(records, std::back_inserter(group), [&](const Record& record) {
    return &record == &records.back() || AreRepeats(record, records.back());
  });
  return group;
}

std::vector<Record> Matching(const std::vector<Record>& records, const std::string& word) {
  std::vector<Record> found;
  for (const auto label : {&Record::id, &Record::name}) {
    std::ranges::copy_if(records, std::back_inserter(found),
                         [&](const Record& record) { return record.*label == word; });
    if (!found.empty()) return found;
  }
  return Condition::Parse(word) ? Filtered(records, {word}) : found;
}

std::vector<std::string> KeysThatDiffer(std::vector<std::vector<const Record*>> cells,
                                        const std::vector<std::string>& keys) {
  std::vector<std::string> differing;
  for (const std::string& key : keys) {
    std::vector<std::vector<const Record*>> finer;
    for (const std::vector<const Record*>& cell : cells) {
      std::map<std::optional<std::string>, std::vector<const Record*>> parts;
      for (const Record* record : cell) parts[ValueOf(*record, key)].push_back(record);
      for (auto& [value, part] : parts) finer.push_back(std::move(part));
    }
    if (finer.size() > cells.size()) differing.push_back(key);
    cells = std::move(finer);
  }
  return differing;
}

std::string LabelOf(const Record& record, const std::vector<std::string>& keys) {
  std::vector<std::string> parts;
  for (const std::string& key : keys) {
    if (const std::optional<std::string> value = ValueOf(record, key))
      parts.push_back(key == "name" ? *value : key + "=" + *value);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::vector<std::string> LabelKeys(const std::vector<Record>& records,
                                   const std::vector<std::string>& but) {
  std::set<std::string> tags;
  for (const Record& record : records) {
    for (const auto& [key, value] : record.tags) tags.insert(key);
  }
  std::vector<std::string> keys(tags.begin(), tags.end());
  keys.insert(keys.end(), {"name", "commit", "command"});
  std::erase_if(keys, [&](const std::string& key) { return std::ranges::count(but, key) != 0; });
  return keys;
}

}  // namespace libprof
