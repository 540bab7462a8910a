#include "merge/analyse/first_pass.h"

#include "merge/base/pack.h"

namespace libprof {

// What a member of a team found, with its own Catalog's ids.
struct SweptShare {
  struct Rank {
    uint32_t index = 0;
    std::vector<SiteTotal> sites;
    std::vector<Lane> lanes;
    LastSeen::Place last_seen;
  };

  Catalog::Contents catalog;
  std::vector<Rank> ranks;
  TrafficCounter::Counts traffic;
  MessageTotals messages;
  std::vector<std::string> warnings;
  uint64_t lost_events = 0;
};

LIBPROF_PACK(Catalog::Module, path, build_id, process_id)
LIBPROF_PACK(Catalog::Stack, addresses, script)
LIBPROF_PACK(Catalog::Communicator, key, size, origin, name, renamings, kind, inter)
LIBPROF_PACK(Catalog::Contents, functions, modules, stacks, sites, communicators, texts)
LIBPROF_PACK(TrafficCounter::Counts, sizes, accesses, pairs)
LIBPROF_PACK(MessageTotals, matched, unmatched_sends, unmatched_receives, backwards, matrix)
LIBPROF_PACK(SweptShare::Rank, index, sites, lanes, last_seen)
LIBPROF_PACK(SweptShare, catalog, ranks, traffic, messages, warnings, lost_events)

template <typename Archive>
void serialize(Archive& archive, DataMoved::Sizes& sizes) {
  archive(static_cast<Tally&>(sizes), sizes.min_bytes, sizes.max_bytes);
}

FirstPass::FirstPass(const Run& run, ReadContext& context, Dependencies& found, RunObserver* also)
    : run_(run),
      context_(context),
      lanes_(found.lanes),
      also_(also),
      dependencies_(run, context.catalog, found),
      ranks_(run.ranks.size()),
      traffic_(run, context.catalog),
      last_seen_(run, context.catalog) {}

void FirstPass::Go(Team& team) {
  Courier courier(team, run_.ranks.size());
  if (team.size() > 1) dependencies_.Share(courier);
  Sweep(run_, context_, *this, courier);
  dependencies_.EndSweep();
  courier.Deliver();
  Gather(team);
  if (also_ != nullptr) also_->Gather(team);
  team.Disband();
  std::ranges::sort(context_.warnings);
  for (uint32_t rank = 0; rank < run_.ranks.size(); ++rank) {
    if (const std::optional<Dropped>& dropped = run_.ranks[rank].dropped)
      AddDropped(rank, *dropped);
  }
}

inline SiteTotal& FirstPass::TotalOf(uint32_t rank, uint32_t site) {
  Rank& own = ranks_[rank];
  if (const auto known = own.places.find(site); known != own.places.end())
    return own.sites[known->second];
  own.places.emplace(site, own.sites.size());
  return own.sites.emplace_back(SiteTotal{{}, site});
}

void FirstPass::OnEvent(uint32_t rank, const RunEvent& event) {
  if (also_ != nullptr) also_->OnEvent(rank, event);
  dependencies_.OnEvent(rank, event);
  last_seen_.OnEvent(rank, event);
  for (const PollCount& polls : event.polls) {
    TotalOf(rank, static_cast<uint32_t>(polls.shape))
        .Add({polls.calls, 0, run_.ranks[rank].scale.Length(polls.ticks)});
  }
  if (event.kind == Event::Kind::kContinued) traffic_.Add(rank, event, 0);
  if (event.kind != Event::Kind::kCall) return;
  const int64_t ns = event.end_ns - event.begin_ns - event.inner_ns;
  SiteTotal& total = TotalOf(rank, event.steps.front().shape.site);
  total.Add(ns, traffic_.Add(rank, event, ns));
  total.shortest_ns = std::min(total.shortest_ns, ns);
  total.longest_ns = std::max(total.longest_ns, ns);
}

void FirstPass::OnMessage(const MessageEnd& send, const MessageEnd& receive) {
  if (also_ != nullptr) also_->OnMessage(send, receive);
  dependencies_.messages().OnMessage(send, receive);
  ++messages_.matched;
  if (receive.time_ns && receive.time_ns < send.time_ns) ++messages_.backwards;
  // The size of a send is not known if its type was freed while it ran.
  AddTraffic({send.channel.from, send.channel.to, 1,
              send.bytes != 0 || !receive.time_ns ? send.bytes : receive.bytes});
}

void FirstPass::OnUnmatched(Side side, const MessageEnd& end) {
  if (also_ != nullptr) also_->OnUnmatched(side, end);
  dependencies_.messages().OnUnmatched(side, end);
  ++(side == Side::kSend ? messages_.unmatched_sends : messages_.unmatched_receives);
  // A sender with no trace is known by what arrived from it.
  if (side == Side::kSend || (end.time_ns && !run_.Find(end.channel.from)))
    AddTraffic({end.channel.from, end.channel.to, 1, end.bytes});
}

void FirstPass::AddTraffic(const MessageTotals::Traffic& traffic) {
  if (traffic.from < 0 || traffic.to < 0) return;
  MessageTotals::Traffic& sum =
      matrix_[static_cast<uint64_t>(traffic.from) << 32 | static_cast<uint32_t>(traffic.to)];
  sum = {traffic.from, traffic.to, sum.count + traffic.count, sum.bytes + traffic.bytes};
}

void FirstPass::AddDropped(uint32_t rank, const Dropped& dropped) {
  Catalog& catalog = context_.catalog;
  for (const auto& [key, total] : dropped.totals) {
    if (key.kind != ActivityKind::kNone) continue;
    const uint32_t site = catalog.InternSite(
        {.function = catalog.InternFunction(key.name), .device_memory = key.special_memory});
    TotalOf(rank, site).Add({total.count, 0, run_.ranks[rank].scale.Length(total.time)});
  }
}

void FirstPass::Gather(Team& team) {
  const auto make = [&] {
    SweptShare share{context_.catalog.Export(), {},
                     traffic_.counts(),         Messages(),
                     context_.warnings,         context_.lost_events};
    for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
      if (team.OwnerOf(rank, ranks_.size()) != team.member()) continue;
      share.ranks.push_back({rank, ranks_[rank].sites, {}, last_seen_[rank]});
      for (const uint32_t lane : lanes_.OfRank(rank))
        share.ranks.back().lanes.push_back(lanes_[lane]);
    }
    return share;
  };
  libprof::Gather(team, make, [&](SweptShare share) {
    const Catalog::Translation ids = context_.catalog.Absorb(std::move(share.catalog));
    for (SweptShare::Rank& rank : share.ranks) {
      for (SiteTotal& total : rank.sites) {
        total.site = ids.sites[total.site];
        TotalOf(rank.index, total.site) = total;
      }
      for (uint32_t thread = 0; thread < rank.lanes.size(); ++thread)
        lanes_[lanes_.OfThread(rank.index, thread)] = rank.lanes[thread];
      Shape& shape = (last_seen_[rank.index] = rank.last_seen).shape;
      shape.site = ids.sites[shape.site];
      shape.communicator = ids.communicators[shape.communicator];
    }
    traffic_.Absorb(share.traffic, ids);
    messages_.matched += share.messages.matched;
    messages_.unmatched_sends += share.messages.unmatched_sends;
    messages_.unmatched_receives += share.messages.unmatched_receives;
    messages_.backwards += share.messages.backwards;
    for (const MessageTotals::Traffic& traffic : share.messages.matrix) AddTraffic(traffic);
    std::ranges::move(share.warnings, std::back_inserter(context_.warnings));
    context_.lost_events += share.lost_events;
  });
}

MessageTotals FirstPass::Messages() const {
  MessageTotals messages = messages_;
  for (const auto& [pair, traffic] : matrix_) messages.matrix.push_back(traffic);
  std::ranges::sort(messages.matrix, {}, [](const MessageTotals::Traffic& cell) {
    return std::pair(cell.from, cell.to);
  });
  return messages;
}

}  // namespace libprof
