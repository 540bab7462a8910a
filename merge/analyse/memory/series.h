#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace libprof {

struct Level {
  int64_t at_ns = 0;
  double bytes = 0;
};

// A size over time, taken to run straight from each level to the next.
class Series {
 public:
  struct Stretch {
    // Nothing where the series has no reading in it.
    std::optional<Level> highest;
    std::optional<Level> lowest;
    int64_t time_ns = 0;
    double area = 0;  // In bytes times nanoseconds.
    double change = 0;

    double Mean() const {
      return time_ns > 0 ? area / static_cast<double>(time_ns) : highest.value_or(Level{}).bytes;
    }
  };

  // An exact one is known between its levels too.
  explicit Series(bool is_exact = false) : is_exact_(is_exact) {}

  // In order of time. Once there are many, only the highs and lows among them are kept.
  void Add(Level level);
  // The size stays as it was until then.
  void Jump(Level level);

  const std::vector<Level>& levels() const { return levels_; }
  // As far as the series covers that time.
  Stretch Over(int64_t begin_ns, int64_t end_ns) const;
  Stretch Whole() const { return Over(INT64_MIN, INT64_MAX); }
  // The highest level in each of about that many equal times, or the lowest.
  std::vector<Level> Outline(size_t points, bool lows = false) const;

 private:
  double At(int64_t ns) const;
  void Thin();

  bool is_exact_;
  std::vector<Level> levels_;
};

}  // namespace libprof
