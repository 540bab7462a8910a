// The traces that torch.profiler writes, in Chrome's JSON, plain or with gzip.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace libprof {

struct TorchEvent {
  // A list or an object is text.
  using Value = std::variant<int64_t, double, std::string>;

  std::string phase;
  std::string category;
  std::string name;
  // The process and its thread, or the GPU and its stream. Nothing where it is no number.
  std::optional<int64_t> owner;
  std::optional<int64_t> track;
  std::optional<int64_t> begin_ns;  // Since the trace's base.
  int64_t duration_ns = 0;
  std::vector<std::pair<std::string, Value>> arguments;

  bool IsOnGpu() const {
    return category == "kernel" || category == "cuda_sync" || category.starts_with("gpu_");
  }
  // Whether it is a slice or a mark of a thread or a stream, and no note about the trace.
  bool IsShown() const {
    return (phase == "X" || phase == "i") && owner && *owner >= 0 && track && begin_ns;
  }
  // Null if it has none of that name and type.
  template <typename Type>
  const Type* Find(std::string_view key) const {
    for (const auto& [own, value] : arguments) {
      if (own == key) return std::get_if<Type>(&value);
    }
    return nullptr;
  }
};

struct TorchHeader {
  int64_t base_unix_ns = 0;
  std::string host;             // Older releases do not give it.
  std::optional<int64_t> rank;  // In torch.distributed.
};

// By its name or its first bytes, so that the other JSON in a folder can be passed over.
bool LooksLikeTorchTrace(const std::filesystem::path& path);

// Holds one event at a time. Throws an Error.
TorchHeader ReadTorchTrace(const std::filesystem::path& path,
                           const std::function<void(const TorchEvent&)>& visit);

}  // namespace libprof
