#include "merge/timeline/op_name.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace libprof {
namespace {

// Less what tools add to a range's name, which differs from call to call.
std::string_view StemOfRange(std::string_view range) {
  // XLA's are named as in "Thunk:#name=jit(f)/add,hlo_op=fusion.2#".
  if (const size_t fields = range.find(":#"); fields != std::string_view::npos) {
    for (const std::string_view key : {"hlo_op=", "hlo_module="}) {
      const size_t at = range.find(key, fields);
      if (at == std::string_view::npos) continue;
      range.remove_prefix(at + key.size());
      return range.substr(0, range.find_first_of(",#"));
    }
    return range.substr(0, fields);
  }
  // Those of PyTorch's emit_nvtx, as in "aten::mm, seq = 4, op_id = 9".
  for (const std::string_view field : {", seq = ", ", op_id = ", ", sizes = "})
    range = range.substr(0, range.find(field));
  return range;
}

// Or each step would have ops of its own.
std::string_view WithoutCounter(std::string_view scope) {
  const size_t last = scope.find_last_not_of("0123456789");
  if (last == std::string_view::npos || last + 1 == scope.size()) return scope;
  const size_t end = scope.find_last_not_of(" #_:=", last);
  return end < last ? scope.substr(0, end + 1) : scope;
}

}  // namespace

std::string XprofOp(std::span<const std::string_view> ranges) {
  std::string op;
  for (const std::string_view& range : ranges) {
    const bool is_last = &range == &ranges.back();
    const std::string_view part = is_last ? StemOfRange(range) : WithoutCounter(StemOfRange(range));
    if (part.empty()) op += "(no name)";
    // XProf cuts at the first colon.
    for (size_t at = 0; at < part.size(); ++at) {
      if (!part.substr(at).starts_with("::")) op += part[at] == ':' ? '.' : part[at];
    }
    op += is_last ? ':' : '/';
  }
  return op;
}

std::array<std::pair<const char*, std::string>, 2> RangeArguments(
    std::span<const OpenRanges::Range> ranges,
    const std::function<std::string_view(uint32_t)>& text_of) {
  std::vector<std::string_view> names;
  names.reserve(ranges.size());
  for (const OpenRanges::Range& range : ranges) names.push_back(text_of(range.name));
  return {{{"ranges", fmt::format("{}", fmt::join(names, " > "))}, {"tf_op", XprofOp(names)}}};
}

}  // namespace libprof
