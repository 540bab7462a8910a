#include "merge/align/exits.h"

#include <cmath>

namespace libprof {
namespace {

constexpr size_t kMaxSamples = 64;
constexpr size_t kSamplesForDrift = 8;

double UpperMedian(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

void ExitSamples::Add(const Exit& exit) {
  Series& series = series_[exit.own.domain];
  if (series.seen++ % series.stride != 0) return;
  std::vector<Sample>& samples = series.samples;
  samples.push_back(
      {static_cast<double>(exit.own.ns), static_cast<double>(exit.first_domain_ns - exit.own.ns)});
  if (samples.size() < kMaxSamples) return;
  for (size_t at = 0; at < kMaxSamples / 2; ++at) samples[at] = samples[2 * at];
  samples.resize(kMaxSamples / 2);
  series.stride *= 2;
}

// Medians throughout, since a rank that lost its core leaves very late.
Line ExitSamples::Guess(const std::vector<Sample>& samples, const Span& span) {
  const auto through = [&](double drift) {
    std::vector<double> offsets;
    offsets.reserve(samples.size());
    for (const Sample& sample : samples) offsets.push_back(sample.behind_ns - drift * sample.ns);
    const double offset = UpperMedian(offsets);
    for (double& off : offsets) off = std::abs(off - offset);
    return std::pair(Line{offset, drift}, UpperMedian(offsets));
  };
  const auto [level, level_scatter] = through(0);

  std::vector<double> drifts;
  const size_t half = samples.size() / 2;
  for (size_t at = 0; at < half; ++at) {
    const double apart = samples[at + half].ns - samples[at].ns;
    if (apart < span.Length() / 10) continue;
    drifts.push_back((samples[at + half].behind_ns - samples[at].behind_ns) / apart);
  }
  if (drifts.size() < kSamplesForDrift / 2) return level;
  const auto [sloped, scatter] = through(std::clamp(UpperMedian(drifts), -kMaxDrift, kMaxDrift));
  return 3 * scatter < level_scatter ? sloped : level;
}

std::vector<Line> ExitSamples::Guesses(const Span& span) const {
  std::vector<Line> guesses;
  guesses.reserve(series_.size());
  for (const Series& series : series_) {
    guesses.push_back(series.samples.empty() ? Line{} : Guess(series.samples, span));
  }
  return guesses;
}

}  // namespace libprof
