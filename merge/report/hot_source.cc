#include "merge/report/hot_source.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <system_error>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/formatter.h"

namespace libprof {
namespace {

constexpr size_t kMaxHotLines = 40;
constexpr size_t kMaxMarkedFindings = 10;
constexpr double kLeastHotShare = 0.005;
constexpr uint32_t kContextLines = 3;
constexpr size_t kMaxLineBytes = 200;
constexpr uint64_t kMaxSourceBytes = 16 << 20;

// The lines to show in one file, each with its marks.
struct WantedLines {
  std::string file;
  std::map<uint32_t, std::vector<std::string>> marks;
};

std::vector<WantedLines> ChooseSourceLines(const Analysis& analysis) {
  std::vector<WantedLines> files;
  const auto want = [&](const Source& source, std::string mark) {
    if (source.line == 0 || source.file.empty()) return;
    auto file = std::ranges::find(files, source.file, &WantedLines::file);
    if (file == files.end()) file = files.insert(file, {source.file, {}});
    std::vector<std::string>& marks = file->marks[source.line];
    if (!mark.empty()) marks.push_back(std::move(mark));
  };
  const std::vector<SampleSummary::Line>& lines = analysis.samples.lines;
  for (size_t at = 0; at < std::min(analysis.findings.size(), kMaxMarkedFindings); ++at) {
    const Finding& finding = analysis.findings[at];
    const auto mark = [&](std::string_view role) {
      return fmt::format("finding {}: {}", at + 1, role);
    };
    if (!finding.functions.empty() && !finding.functions.front().chain.empty()) {
      const auto hottest = std::ranges::find_if(lines, [&](const SampleSummary::Line& line) {
        return line.source.function == finding.functions.front().chain.front();
      });
      if (hottest != lines.end()) want(hottest->source, mark("its function's hottest line"));
    }
    if (finding.region) want(analysis.threads.regions[*finding.region].source, mark("its region"));
    if (!finding.location) continue;
    const Location& place = analysis.locations[*finding.location];
    if (place.after) want(place.after->source, mark("its code begins"));
    want(place.source, mark(place.IsCode() ? "its code ends" : "its call"));
  }
  for (size_t at = 0; at < std::min(lines.size(), kMaxHotLines); ++at) {
    if (Ratio(lines[at].time_ns, SampledCpuNs(analysis.samples)) >= kLeastHotShare)
      want(lines[at].source, "");
  }
  return files;
}

// Bytes that are not UTF-8 are replaced when the page's data is written.
std::string ShownLine(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  return std::string(line.substr(0, kMaxLineBytes)) + (line.size() > kMaxLineBytes ? "..." : "");
}

// Throws an Error whose message is a sentence for the page.
std::string ReadSourceFile(SourceListing& listing) {
  struct stat status {};
  if (stat(listing.file.c_str(), &status) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw Error(fmt::format("It cannot be read: {}.{}", cause,
                            listing.file.starts_with('/')
                                ? ""
                                : " Run prof in the folder that this path starts from."));
  }
  if (!S_ISREG(status.st_mode)) throw Error("It is not a regular file.");
  if (static_cast<uint64_t>(status.st_size) > kMaxSourceBytes)
    throw Error(fmt::format("It is larger than {}, and was not read.", Size(kMaxSourceBytes)));
  std::string bytes;
  try {
    bytes = ReadFile(listing.file, kMaxSourceBytes);
  } catch (const Error& error) {
    throw Error(fmt::format("prof {}.", error.what()));
  }
  if (bytes.find('\0') != std::string::npos) throw Error("It is not a text file.");
  listing.modified_unix_s = status.st_mtime;
  return bytes;
}

SourceListing ListSourceFile(const WantedLines& wanted, const SampleSummary& samples) {
  SourceListing listing;
  listing.file = wanted.file;
  std::map<uint32_t, SourceListing::Line> lines;
  for (const auto& [number, marks] : wanted.marks) lines[number].marks = marks;
  try {
    const std::string bytes = ReadSourceFile(listing);
    uint32_t number = 0;
    for (std::string_view rest = bytes; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      ++number;
      const auto nearest = wanted.marks.lower_bound(number - std::min(number, kContextLines));
      if (nearest != wanted.marks.end() && nearest->first <= number + kContextLines)
        lines[number].text = ShownLine(line);
    }
    if (wanted.marks.rbegin()->first > number) {
      listing.problem = fmt::format("It has only {}, so it is not the file that the program ran.",
                                    Count(number, "line"));
    }
  } catch (const Error& error) {
    listing.problem = error.what();
  }
  // A line has an entry for each function that it was compiled into.
  for (const SampleSummary::Line& sampled : samples.lines) {
    const auto line = lines.find(sampled.source.line);
    if (line != lines.end() && sampled.source.file == wanted.file)
      AddTime(line->second.time_ns, sampled.time_ns);
  }
  for (auto& [number, line] : lines) {
    line.number = number;
    listing.lines.push_back(std::move(line));
  }
  return listing;
}

}  // namespace

std::vector<SourceListing> ListHotSource(const Analysis& analysis) {
  std::vector<SourceListing> listings;
  for (const WantedLines& wanted : ChooseSourceLines(analysis))
    listings.push_back(ListSourceFile(wanted, analysis.samples));
  return listings;
}

int64_t SampledCpuNs(const SampleSummary& samples) {
  int64_t ns = samples.named_ns;
  AddTime(ns, samples.runtime_ns);
  AddTime(ns, samples.unnamed_ns);
  return ns;
}

}  // namespace libprof
