#include "merge/write/profile_copier.h"

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/words.h"
#include "proto/hash.h"

namespace libprof {
namespace {

constexpr std::string_view kModulesPlane = "/host:metadata";

// Gives a plane's stats and event types the ids that they have in another.
class Renumbering {
 public:
  // `copy` tells this profile from the others.
  Renumbering(const xplane::XPlane& from, XPlaneWriter& to, uint64_t copy)
      : from_(from), to_(to), copy_(copy) {}

  void Apply(xplane::XStat& stat) const {
    const std::string& name = Text(stat.metadata_id());
    stat.set_metadata_id(to_.InternText(name));
    if (stat.has_ref_value()) {
      stat.set_ref_value(to_.InternText(Text(static_cast<XId>(stat.ref_value()))));
    }
    // XProf joins events whose values are equal, and every process counts from 0.
    if (name != "_p" && name != "_c" && name != "correlation_id" && name != "flow") return;
    const uint64_t mark = copy_ << 44;
    if (stat.has_uint64_value()) stat.set_uint64_value(stat.uint64_value() ^ mark);
    if (stat.has_int64_value())
      stat.set_int64_value(stat.int64_value() ^ static_cast<int64_t>(mark));
  }

  void AddType(XId id, xplane::XEventMetadata type) const {
    type.set_id(id);
    type.clear_child_id();
    for (xplane::XStat& stat : *type.mutable_stats()) Apply(stat);
    to_.AddEncodedEventType(id, type.SerializeAsString());
  }

  XId Type(XId id) {
    const auto [entry, added] = types_.try_emplace(id);
    if (added) {
      entry->second = to_.NewEventType();
      const auto known = from_.event_metadata().find(id);
      AddType(entry->second,
              known != from_.event_metadata().end() ? known->second : xplane::XEventMetadata());
    }
    return entry->second;
  }

 private:
  const std::string& Text(XId id) const {
    const auto known = from_.stat_metadata().find(id);
    return (known != from_.stat_metadata().end() ? known->second
                                                 : xplane::XStatMetadata::default_instance())
        .name();
  }

  const xplane::XPlane& from_;
  XPlaneWriter& to_;
  uint64_t copy_;
  std::unordered_map<XId, XId> types_;
};

// Of its bytes in any order, since equal modules are written with their maps in different ones.
uint64_t Fingerprint(const xplane::XEventMetadata& module) {
  std::array<uint64_t, 256> counts{};
  for (const xplane::XStat& stat : module.stats()) {
    for (const char byte : stat.bytes_value()) ++counts.at(static_cast<uint8_t>(byte));
  }
  return HashBytes({reinterpret_cast<const char*>(counts.data()), sizeof counts});
}

std::string Writer(const ForeignProfile& profile, const RankTrace& rank) {
  return profile.rank_is_sure ? fmt::format("rank {}", rank.process.rank) : "a rank's";
}

}  // namespace

void ProfileCopier::Copy(const ForeignProfile& profile, const RankTrace& rank) {
  ++copies_;
  const xplane::XSpace space = profile.Read();
  for (const xplane::XPlane& plane : space.planes()) {
    if (plane.name() == kModulesPlane) {
      CopyModules(plane, profile);
    } else if (plane.name().starts_with("/device:GPU:")) {
      XPlaneWriter* target = devices_.Add(fmt::format("{} JAX, {}, {}", Writer(profile, rank),
                                                      rank.process.host, plane.name().substr(8)));
      if (target == nullptr) continue;
      for (xplane::XStat stat : plane.stats()) {
        Renumbering(plane, *target, copies_).Apply(stat);
        target->AddEncodedStat(stat.SerializeAsString());
      }
      CopyLines(plane, *target, profile, rank);
    } else {
      CopyLines(plane, host_, profile, rank);
    }
  }
}

// Some releases of XProf find a module by its id, so that is kept where it can be.
void ProfileCopier::CopyModules(const xplane::XPlane& plane, const ForeignProfile& profile) {
  if (modules_ == nullptr) modules_ = &space_.AddPlane(0, kModulesPlane);
  const Renumbering renumbering(plane, *modules_, copies_);
  uint64_t different = 0;
  for (const auto& [own_id, module] : plane.event_metadata()) {
    const uint64_t hash = Fingerprint(module);
    const auto [entry, added] = module_hashes_.emplace(module.name(), hash);
    different += entry->second != hash ? 1 : 0;
    if (!added) continue;
    auto id = static_cast<uint64_t>(own_id);
    while (!module_ids_.insert(static_cast<XId>(id)).second) ++id;
    renumbering.AddType(static_cast<XId>(id), module);
  }
  if (different == 0) return;
  warnings_.push_back(fmt::format(
      "XProf shows one HLO module of each name, so the timeline lacks {} of {}. Choose its rank "
      "with --ranks to see them all.",
      Count(different, "module"), Show(profile.path)));
}

void ProfileCopier::CopyLines(const xplane::XPlane& plane, XPlaneWriter& target,
                              const ForeignProfile& profile, const RankTrace& rank) {
  Renumbering renumbering(plane, target, copies_);
  for (const xplane::XLine& line : plane.lines()) {
    XLineWriter copy = space_.NewLine();
    const auto run_ns = [&](double ps) {
      return profile.RunNs(rank,
                           TickScale::Clamp(static_cast<double>(line.timestamp_ns()) + ps / 1000));
    };
    for (xplane::XEvent event : line.events()) {
      const auto offset_ps = static_cast<double>(event.offset_ps());
      const int64_t begin_ns = run_ns(offset_ps);
      const int64_t end_ns =
          std::max(begin_ns, run_ns(offset_ps + static_cast<double>(event.duration_ps())));
      if (!selection_.Overlaps(begin_ns, end_ns)) continue;
      event.set_metadata_id(renumbering.Type(event.metadata_id()));
      event.set_offset_ps(Picoseconds(begin_ns));
      event.set_duration_ps(Picoseconds(end_ns) - Picoseconds(begin_ns));
      for (xplane::XStat& stat : *event.mutable_stats()) renumbering.Apply(stat);
      copy.AddEncodedEvent(event.SerializeAsString());
    }
    const std::string& name = line.display_name().empty() ? line.name() : line.display_name();
    target.AddLine(&target == &host_ ? fmt::format("{} JAX {} ({})", Writer(profile, rank), name,
                                                   rank.process.host)
                                     : name,
                   std::move(copy));
  }
}

}  // namespace libprof
