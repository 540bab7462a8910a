#include "merge/analyse/change.h"

#include <cmath>

#include "merge/base/formatter.h"

namespace libprof {
namespace {

// The samples of one stretch of code.
struct SampledShare {
  int64_t all_ns = 0;  // These three are of the thread that makes the calls.
  int64_t hit_ns = 0;
  int64_t idle_ns = 0;
  int64_t workers_ns = 0;
  int64_t workers_hit_ns = 0;
  uint64_t count = 0;

  void Add(const Samples::Entry& entry, bool is_hit) {
    const int64_t ns = entry.time.all_ns;
    count += entry.time.count;
    if (entry.role == ThreadRole::kWorker) {
      if (entry.owner == CodeOwner::kOpenMp) return;
      AddTime(workers_ns, ns);
      AddTime(workers_hit_ns, is_hit ? ns : 0);
      return;
    }
    AddTime(all_ns, ns);
    if (is_hit) {
      AddTime(hit_ns, ns);
    } else if (entry.WaitsForWorkers() || entry.state == ThreadState::kBlocked) {
      AddTime(idle_ns, ns);
    }
  }

  // A thread that idles while its workers run is taken to wait for them.
  double Share() const {
    return Ratio(hit_ns + Scaled(std::min(idle_ns, workers_ns), Ratio(workers_hit_ns, workers_ns)),
                 all_ns);
  }

  // A replay goes by the slowest rank, which would be the one whose samples happen to be furthest
  // off. So a rank has the share of all ranks, unless its own differs by more than chance.
  double ShareBeside(const SampledShare& all, size_t ranks) const {
    const double usual = all.Share();
    const double error =
        std::sqrt(usual * (1 - usual) / static_cast<double>(std::max<uint64_t>(count, 1)));
    const double errors = 1 + std::sqrt(2 * std::log(static_cast<double>(ranks)));
    return std::abs(Share() - usual) > errors * error ? Share() : usual;
  }
};

}  // namespace

Shares Shares::OfRows(const Profile& profile,
                      const std::function<double(const Profile::Row&)>& share) {
  Shares shares;
  for (const Profile::Row& row : profile.rows())
    shares.by_row.push_back(std::clamp(share(row), 0.0, 1.0));
  return shares;
}

Shares Shares::OfWork(const Profile& profile) {
  return OfRows(profile, [&](const Profile::Row& row) { return profile.LocationOf(row).IsWork(); });
}

Shares Shares::OfSamples(const Profile& profile, const Samples& samples,
                         const std::function<bool(const Samples::Entry&)>& is_of) {
  std::map<uint32_t, SampledShare> ranks;
  std::map<uint32_t, SampledShare> rows;
  std::map<std::pair<uint32_t, uint8_t>, SampledShare> lengths;
  std::map<std::pair<uint32_t, uint8_t>, SampledShare> sections;  // Of all ranks.
  const auto section_of = [&](uint32_t row) { return profile.SectionOf(profile.rows()[row]); };
  for (const Samples::Entry& entry : samples.entries()) {
    const bool is_hit = is_of(entry);
    sections[{section_of(entry.row), entry.length_class}].Add(entry, is_hit);
    ranks[profile.rows()[entry.row].rank].Add(entry, is_hit);
    rows[entry.row].Add(entry, is_hit);
    lengths[{entry.row, entry.length_class}].Add(entry, is_hit);
  }
  Shares shares = OfRows(profile, [&](const Profile::Row& row) {
    const auto own = rows.find(static_cast<uint32_t>(&row - profile.rows().data()));
    if (!profile.LocationOf(row).IsCode()) return 0.0;
    return (own != rows.end() && own->second.all_ns != 0 ? own->second : ranks[row.rank]).Share();
  });
  for (const auto& [key, sampled] : lengths) {
    if (sampled.all_ns != 0)
      shares.by_length[key] =
          sampled.ShareBeside(sections[{section_of(key.first), key.second}], ranks.size());
  }
  return shares;
}

}  // namespace libprof
