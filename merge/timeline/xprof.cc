// The timeline as XProf's XSpace: which plane each row goes on.
//
// The viewer shows planes in the order of their places. It draws
// a plane's counters above its rows, and opens with any plane of more than 20 rows shut. The other
// pages read only the host's plane and the GPUs'.
#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/timeline/xprof_overview.h"
#include "proto/text.h"
#include "proto/xplane.pb.h"

namespace libprof {
namespace {

constexpr size_t kOpenRows = 20;
// The viewer's places. A GPU's is its plane's id, and a custom plane's id counts from the second.
constexpr int64_t kFirstGpuPlace = 0;
constexpr int64_t kFirstCustomPlace = 500;
constexpr int64_t kHostPlace = 700;

std::string RanksOfRows(const XRows& rows) {
  std::set<uint32_t> ranks;
  for (const WrittenRow* row : rows) {
    if (row->rank) ranks.insert(*row->rank);
  }
  return Ranks(std::vector(ranks.begin(), ranks.end()));
}

// In groups that the viewer leaves open, but for a last one if there are more than `most`. A rank's
// rows stay together where they fit. With `by_rank`, no two ranks share a group.
std::vector<XRows> OpenGroups(const XRows& rows, size_t most, bool by_rank) {
  std::vector<XRows> groups;
  for (auto row = rows.begin(); row != rows.end(); ++row) {
    size_t room = 1;
    if (row == rows.begin() || row[-1]->order != (*row)->order) {
      room = by_rank ? kOpenRows
                     : std::ranges::upper_bound(row, rows.end(), (*row)->order, {},
                                                &WrittenRow::order) -
                           row;
    }
    if (groups.empty() || (groups.back().size() + room > kOpenRows && groups.size() < most))
      groups.emplace_back();
    groups.back().push_back(*row);
  }
  return groups;
}

// XProf's pages put warnings in as HTML.
std::string WarningAsHtml(const std::string& text) {
  std::string html;
  for (const char letter : text)
    html += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  return html;
}

class XSpaceLayout {
 public:
  XSpaceLayout(std::span<const WrittenPlane> host, std::span<const WrittenPlane> others,
               TimelineOutput& out)
      : host_(host), out_(out) {
    for (const WrittenPlane& other : others) {
      if (other.kind == WrittenPlane::Kind::kDevice)
        gpus_.emplace_back(&other, kFirstGpuPlace + std::ssize(gpus_));
    }
    std::map<RowKind, XRows> by_kind;
    for (const WrittenRow* row : RowsInOrder(host)) by_kind[row->kind].push_back(row);
    XPlaneWriter& of_host = planes_.emplace_back(0, "/host:CPU", out);
    for (const WrittenPlane& share : host) {
      of_host.AddShare(share);
      for (const WrittenRow& row : share.rows) share_of_[&row] = &share - host.data();
    }
    AddSlices(by_kind[RowKind::kSlices], by_kind[RowKind::kSamples]);
    for (const WrittenRow* row : by_kind[RowKind::kOpTotals])
      of_host.AddLine({fmt::format("{}{}", kHiddenLine, row->name), {row}});
    // With that id, op stats do not take each allocation for an op.
    if (const XRows& rows = by_kind[RowKind::kAllocations]; !rows.empty())
      of_host.AddLine({.name = fmt::format("{}memory profile", kHiddenLine),
                       .rows = rows,
                       .id = kStepsLine + 1});
    AddCounters(by_kind[RowKind::kCounter]);
    AddOverview(AddGpus());
    for (const WrittenPlane& other : others) {
      if (other.kind == WrittenPlane::Kind::kModules)
        planes_.emplace_back(0, other.description, out_).AddShare(other);
    }
  }

  const std::deque<XPlaneWriter>& planes() const { return planes_; }

 private:
  // Sampled stacks are tall, and would push the next rank's calls off the screen.
  void AddSlices(const XRows& slices, const XRows& samples) {
    XPlaneWriter& of_host = planes_.front();
    // XProf finds JAX's steps and ops only among the host's rows.
    if (slices.size() + samples.size() <= kOpenRows ||
        std::ranges::any_of(host_, &WrittenPlane::has_xspace_rows)) {
      AddRows(slices, of_host);
      return AddRows(samples, of_host);
    }
    const auto last = std::ranges::find(slices, WrittenRow::kLast, &WrittenRow::order);
    const XRows of_ranks(slices.begin(), last);
    const XRows of_run(last, slices.end());
    AddRanks(of_ranks);
    if (!of_run.empty()) AddRows(of_run, AddCustom(kHostPlace - 2, "whole run", of_run));
    if (!samples.empty()) AddRows(samples, AddCustom(kHostPlace - 1, "sampled functions", samples));

    // The pages still need the steps and the ops, whose names are "name:type".
    for (const WrittenPlane& share : host_) {
      for (const auto& [type_id, type] : share.types) {
        const size_t colon = type.name.find(':');
        if (colon != std::string::npos && colon != type.name.find("::")) ops_.insert(type_id);
      }
    }
    for (const WrittenRow* row : slices)
      of_host.AddLine({fmt::format("{}{}", kHiddenLine, row->name),
                       {row},
                       row->order != WrittenRow::kLast ? &ops_ : nullptr});
  }

  // Each GPU follows its first rank, if the GPUs' places are enough for both.
  void AddRanks(const XRows& rows) {
    std::vector<XRows> groups = OpenGroups(rows, kFirstCustomPlace, /*by_rank=*/true);
    const bool interleaves =
        !gpus_.empty() && std::ssize(groups) + std::ssize(gpus_) <= kFirstCustomPlace;
    if (!interleaves) groups = OpenGroups(rows, kHostPlace - 2 - kFirstCustomPlace, false);
    int64_t place = interleaves ? kFirstGpuPlace : kFirstCustomPlace;
    auto gpu = interleaves ? gpus_.begin() : gpus_.end();
    for (const XRows& group : groups) {
      for (; gpu != gpus_.end() && gpu->first->order < group.front()->order; ++gpu)
        gpu->second = place++;
      AddRows(group, AddCustom(place++, RanksOfRows(group), group));
    }
    for (; gpu != gpus_.end(); ++gpu) gpu->second = place++;
  }

  static void AddRows(const XRows& rows, XPlaneWriter& plane) {
    for (const WrittenRow* row : rows) {
      plane.AddLine(
          {.name = row->name,
           .rows = {row},
           .id = row->kind == RowKind::kDeviceSteps ? std::optional(kStepsLine) : std::nullopt});
    }
  }

  // For some of the host's rows.
  XPlaneWriter& AddCustom(int64_t place, const std::string& title, const XRows& rows) {
    XPlaneWriter& plane =
        planes_.emplace_back(place - kFirstCustomPlace, "/device:CUSTOM:" + title, out_);
    // Unless every plane knows this name, XProf looks for steps of its own.
    plane.AddShare({.texts = {{kStepArgument, "group_id"}}});
    std::set<size_t> shares;
    for (const WrittenRow* row : rows) shares.insert(share_of_.at(row));
    for (const size_t share : shares) plane.AddShare(host_[share]);
    return plane;
  }

  // The viewer sorts counters by name, which is the ranks' order where they have as many digits.
  void AddCounters(const XRows& counters) {
    std::map<int64_t, XRows> by_digits;
    for (const WrittenRow* row : counters)
      by_digits[row->rank ? std::ssize(std::to_string(*row->rank)) : 0].push_back(row);
    for (const auto& [digits, rows] : by_digits) {
      AddCustom(kHostPlace + 1 + digits,
                "counters of " + (digits != 0 ? RanksOfRows(rows) : "GPUs"), rows)
          .AddLine({"_counters_", rows});
    }
  }

  // Returns the first's plane, if there is one.
  XPlaneWriter* AddGpus() {
    const size_t first = planes_.size();
    for (const auto& [gpu, place] : gpus_) {
      XPlaneWriter& plane =
          planes_.emplace_back(place, NameOfDevicePlane(planes_.size() - first, *gpu), out_);
      plane.AddShare(*gpu);
      AddRows(RowsInOrder({gpu, 1}), plane);
    }
    return gpus_.empty() ? nullptr : &planes_[first];
  }

  void AddOverview(XPlaneWriter* gpu) {
    for (const WrittenPlane& share : host_) {
      if (share.breakdown.empty()) continue;
      const OverviewPlace place = PlaceOfOverview(share.breakdown, gpu != nullptr);
      if (place == OverviewPlace::kStandIn)
        gpu = &planes_.emplace_back(0, "/device:GPU:0 (none; for the overview)", out_);
      AddOverviewLines(share.breakdown, place, gpu != nullptr ? *gpu : planes_.front());
    }
  }

  std::span<const WrittenPlane> host_;
  TimelineOutput& out_;
  std::unordered_map<const WrittenRow*, size_t> share_of_;     // Indices into host_.
  std::vector<std::pair<const WrittenPlane*, int64_t>> gpus_;  // With their places.
  std::set<NameId> ops_;
  std::deque<XPlaneWriter> planes_;  // The host's first.
};

class Xprof final : public TimelineFormat {
 public:
  std::string_view viewer() const override { return "XProf"; }

  // XProf takes about 560 bytes of memory for each event when it first opens them, and it shows the
  // GPUs past the 500th as one with the first.
  Limits limits() const override {
    return {.usual_events = 3'000'000,
            .bytes = (uint64_t{2} << 30) - (uint64_t{1} << 20),
            .steps = 10'000,
            .devices = 500};
  }

  bool has_pages() const override { return true; }

  std::unique_ptr<RowEncoder> NewEncoder(const WrittenPlane& plane,
                                         const WrittenRow& /*row*/) const override {
    return NewXEventEncoder(plane);
  }

  void Write(std::span<const WrittenPlane> host, std::span<const WrittenPlane> others,
             const std::string& host_name, const std::vector<std::string>& warnings,
             TimelineOutput& out) const override {
    xplane::XSpace space;
    space.add_hostnames(Printable(host_name));
    for (const std::string& warning : warnings)
      space.add_warnings(WarningAsHtml(Printable(warning)));
    const XSpaceLayout layout(host, others, out);
    uint64_t bytes = space.ByteSizeLong();
    for (const XPlaneWriter& plane : layout.planes()) bytes += plane.bytes();
    if (bytes > limits().bytes) throw TimelineTooLarge();
    out.Append(space.SerializeAsString());
    for (const XPlaneWriter& plane : layout.planes()) plane.Write();
  }
};

}  // namespace

const TimelineFormat& XprofFormat() {
  static const Xprof format;
  return format;
}

}  // namespace libprof
