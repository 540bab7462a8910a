#include "merge/timeline/profile_copier.h"

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/timeline/torch_copier.h"
#include "proto/hash.h"

namespace libprof {
namespace {

constexpr std::string_view kModulesPlane = "/host:metadata";

// Gives a plane's stats and event types the ids that they have in another.
class Renumbering {
 public:
  // `copy` tells this profile from the others.
  Renumbering(const xplane::XPlane& from, TimelinePlane& to, uint64_t copy)
      : from_(from), to_(to), copy_(copy) {}

  std::vector<Argument> ArgumentsOf(
      const google::protobuf::RepeatedPtrField<xplane::XStat>& stats) const {
    std::vector<Argument> arguments;
    for (const xplane::XStat& stat : stats) {
      if (stat.value_case() != xplane::XStat::VALUE_NOT_SET) arguments.push_back(ArgumentOf(stat));
    }
    return arguments;
  }

  SliceType TypeOf(const xplane::XEventMetadata& type) const {
    return {type.name(), type.display_name(), ArgumentsOf(type.stats()), type.metadata()};
  }

  NameId Type(NameId id) {
    const auto [entry, added] = types_.try_emplace(id);
    if (added) {
      const auto known = from_.event_metadata().find(id);
      entry->second =
          to_.AddType(known != from_.event_metadata().end() ? TypeOf(known->second) : SliceType());
    }
    return entry->second;
  }

 private:
  Argument ArgumentOf(const xplane::XStat& stat) const {
    using enum Argument::Kind;
    const std::string& name = Text(stat.metadata_id());
    const NameId id = to_.InternText(name);
    if (stat.has_double_value()) return {id, kReal, std::bit_cast<uint64_t>(stat.double_value())};
    if (stat.has_str_value()) return {id, kString, to_.AddBlob(stat.str_value())};
    if (stat.has_bytes_value()) return {id, kBytes, to_.AddBlob(stat.bytes_value())};
    if (stat.has_ref_value())
      return {id, kText,
              static_cast<uint64_t>(to_.InternText(Text(static_cast<NameId>(stat.ref_value()))))};
    // XProf joins events whose values are equal, and every process counts from 0.
    const bool joins = name == "_p" || name == "_c" || name == "correlation_id" || name == "flow";
    const uint64_t mark = joins ? copy_ << 44 : 0;
    if (stat.has_uint64_value()) return {id, kUnsigned, stat.uint64_value() ^ mark};
    return {id, kSigned, static_cast<uint64_t>(stat.int64_value()) ^ mark};
  }

  const std::string& Text(NameId id) const {
    const auto known = from_.stat_metadata().find(id);
    return (known != from_.stat_metadata().end() ? known->second
                                                 : xplane::XStatMetadata::default_instance())
        .name();
  }

  const xplane::XPlane& from_;
  TimelinePlane& to_;
  uint64_t copy_;
  std::unordered_map<NameId, NameId> types_;
};

// Of its bytes in any order, since equal modules are written with their maps in different ones.
uint64_t Fingerprint(const xplane::XEventMetadata& module) {
  std::array<uint64_t, 256> counts{};
  for (const xplane::XStat& stat : module.stats()) {
    for (const char byte : stat.bytes_value()) ++counts.at(static_cast<uint8_t>(byte));
  }
  return HashBytes({reinterpret_cast<const char*>(counts.data()), sizeof counts});
}

}  // namespace

void ProfileCopier::Copy(const ForeignProfile& profile, const RankTrace& rank) {
  ++copies_;
  if (profile.kind == ForeignProfile::Kind::kTorch)
    return CopyTorchTrace(profile, rank, selection_, copies_, part_);
  part_.host().NoteXspaceRows();
  const xplane::XSpace space = profile.Read();
  for (const xplane::XPlane& plane : space.planes()) {
    if (plane.name() == kModulesPlane) {
      CopyModules(plane, profile);
    } else if (plane.name().starts_with("/device:GPU:")) {
      TimelinePlane& target = part_.AddPlane(
          WrittenPlane::Kind::kDevice, fmt::format("{} JAX, {}, {}", profile.Writer(rank),
                                                   rank.process.host, plane.name().substr(8)));
      for (const Argument& property :
           Renumbering(plane, target, copies_).ArgumentsOf(plane.stats()))
        target.AddProperty(property);
      CopyLines(plane, target, profile, rank);
    } else {
      CopyLines(plane, part_.host(), profile, rank);
    }
  }
}

// Some releases of XProf find a module by its id, so that is kept where it can be.
void ProfileCopier::CopyModules(const xplane::XPlane& plane, const ForeignProfile& profile) {
  if (modules_ == nullptr) modules_ = &part_.AddPlane(WrittenPlane::Kind::kModules, kModulesPlane);
  const Renumbering renumbering(plane, *modules_, copies_);
  uint64_t different = 0;
  // Protobuf gives a map's entries in any order.
  for (const auto& [own_id, module] :
       std::map(plane.event_metadata().begin(), plane.event_metadata().end())) {
    const uint64_t hash = Fingerprint(module);
    const auto [entry, added] = module_hashes_.emplace(module.name(), hash);
    different += entry->second != hash ? 1 : 0;
    if (added) modules_->AddType(renumbering.TypeOf(module), own_id);
  }
  if (different == 0) return;
  warnings_.push_back(fmt::format(
      "XProf shows one HLO module of each name, so the timeline lacks {} of {}. Choose its rank "
      "with --ranks to see them all.",
      Count(different, "module"), Show(profile.path)));
}

void ProfileCopier::CopyLines(const xplane::XPlane& plane, TimelinePlane& target,
                              const ForeignProfile& profile, const RankTrace& rank) {
  Renumbering renumbering(plane, target, copies_);
  for (const xplane::XLine& line : plane.lines()) {
    TimelineRow copy = target.NewRow();
    const auto run_ns = [&](double ps) {
      return profile.RunNs(rank,
                           TickScale::Clamp(static_cast<double>(line.timestamp_ns()) + ps / 1000));
    };
    for (const xplane::XEvent& event : line.events()) {
      const auto offset_ps = static_cast<double>(event.offset_ps());
      const int64_t begin_ns = run_ns(offset_ps);
      const int64_t end_ns =
          std::max(begin_ns, run_ns(offset_ps + static_cast<double>(event.duration_ps())));
      if (!selection_.Overlaps(begin_ns, end_ns)) continue;
      copy.Add(renumbering.Type(event.metadata_id()), Picoseconds(begin_ns),
               Picoseconds(end_ns) - Picoseconds(begin_ns), renumbering.ArgumentsOf(event.stats()));
    }
    const std::string& name = line.display_name().empty() ? line.name() : line.display_name();
    target.AddRow(std::move(copy),
                  &target == &part_.host()
                      ? fmt::format("{} JAX {} ({})", profile.Writer(rank), name, rank.process.host)
                      : name,
                  profile.rank_is_sure ? std::optional(rank.process.rank) : std::nullopt);
  }
}

}  // namespace libprof
