#include "merge/timeline/torch_trace.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <istream>
#include <nlohmann/json.hpp>

#include "merge/base/error.h"
#include "merge/base/formatter.h"

namespace libprof {
namespace {

// zlib passes a file that is not compressed through as it is.
class GzipBuffer final : public std::streambuf {
 public:
  explicit GzipBuffer(const std::filesystem::path& path)
      : path_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) throw Error(fmt::format("cannot read {}: {}", Show(path), std::strerror(errno)));
  }

  std::string_view Peek() {
    sgetc();
    return {gptr(), egptr()};
  }

 protected:
  int_type underflow() override {
    const int count = gzread(file_.get(), bytes_.data(), static_cast<unsigned>(bytes_.size()));
    if (count < 0) throw Error(Show(path_) + " is damaged: it cannot be unpacked");
    setg(bytes_.data(), bytes_.data(), bytes_.data() + count);
    return count != 0 ? traits_type::to_int_type(bytes_.front()) : traits_type::eof();
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::string bytes_ = std::string(size_t{64} << 10, '\0');
};

// Three of these can be added.
int64_t Bounded(long double ns) { return std::llround(std::clamp(ns, -3e18L, 3e18L)); }

std::optional<int64_t> NanosecondsOf(const TorchEvent::Value& microseconds) {
  if (const auto* whole = std::get_if<int64_t>(&microseconds)) return Bounded(1000.0L * *whole);
  if (const auto* real = std::get_if<double>(&microseconds)) return Bounded(1000.0L * *real);
  return std::nullopt;
}

std::optional<int64_t> WholeOf(const TorchEvent::Value& value) {
  const auto* whole = std::get_if<int64_t>(&value);
  return whole != nullptr ? std::optional(*whole) : std::nullopt;
}

class TorchParser final : public nlohmann::json::json_sax_t {
 public:
  explicit TorchParser(const std::function<void(const TorchEvent&)>& visit) : visit_(visit) {}

  bool null() override { return Take("null"); }
  bool boolean(bool value) override { return Take(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return Take(value); }
  bool number_unsigned(uint64_t value) override { return Take(static_cast<int64_t>(value)); }
  bool number_float(double value, const std::string& /*text*/) override { return Take(value); }
  bool string(std::string& value) override { return Take(value); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_object(size_t /*size*/) override { return Enter('{'); }
  bool end_object() override { return Leave('}'); }
  bool start_array(size_t /*size*/) override { return Enter('['); }
  bool end_array() override { return Leave(']'); }

  bool key(std::string& key) override {
    if (depth_ < keys_.size()) keys_.at(depth_) = key;
    if (IsInsideArgument()) Append(key + ": ");
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    error_at_ = position;
    return false;
  }

  const TorchHeader& header() const { return header_; }
  bool has_events() const { return has_events_; }
  size_t error_at() const { return error_at_; }

 private:
  // How many objects and lists lie around the members of each.
  static constexpr size_t kTop = 1;
  static constexpr size_t kSection = 2;
  static constexpr size_t kEvent = 3;
  static constexpr size_t kArguments = 4;

  bool IsInEvents() const { return depth_ > kTop && keys_[kTop] == "traceEvents"; }
  bool IsInArguments() const {
    return depth_ >= kArguments && IsInEvents() && keys_[kEvent] == "args";
  }
  bool IsInsideArgument() const { return depth_ > kArguments && IsInArguments(); }

  void Append(std::string_view part) {
    if (!nested_.empty() && std::strchr("[{ ", nested_.back()) == nullptr) nested_ += ", ";
    nested_ += part;
  }

  bool Enter(char bracket) {
    if (++depth_ < keys_.size()) keys_.at(depth_).clear();
    has_events_ = has_events_ || IsInEvents();
    if (IsInsideArgument()) Append({&bracket, 1});
    return true;
  }

  bool Leave(char bracket) {
    if (IsInsideArgument()) {
      nested_ += bracket;
      if (depth_ == kArguments + 1)
        event_.arguments.emplace_back(keys_[kArguments], std::exchange(nested_, {}));
    } else if (depth_ == kEvent && IsInEvents()) {
      visit_(event_);
      event_ = {};
    }
    --depth_;
    return true;
  }

  bool Take(TorchEvent::Value value) {
    if (IsInsideArgument()) {
      Append(std::visit([](const auto& own) { return fmt::format("{}", own); }, value));
    } else if (IsInArguments()) {
      event_.arguments.emplace_back(keys_[kArguments], std::move(value));
    } else if (depth_ == kEvent && IsInEvents()) {
      SetField(keys_[kEvent], value);
    } else if (depth_ == kTop && keys_[kTop] == "baseTimeNanoseconds") {
      header_.base_unix_ns = Bounded(WholeOf(value).value_or(0));
    } else if (depth_ == kTop && keys_[kTop] == "host_name") {
      if (const auto* host = std::get_if<std::string>(&value)) header_.host = *host;
    } else if (depth_ == kSection && keys_[kTop] == "distributedInfo" &&
               keys_[kSection] == "rank") {
      header_.rank = WholeOf(value);
    }
    return true;
  }

  void SetField(std::string_view key, TorchEvent::Value& value) {
    if (auto* text = std::get_if<std::string>(&value)) {
      if (key == "ph") event_.phase.swap(*text);
      if (key == "cat") event_.category.swap(*text);
      if (key == "name") event_.name.swap(*text);
      return;
    }
    if (key == "pid") event_.owner = WholeOf(value);
    if (key == "tid") event_.track = WholeOf(value);
    if (key == "ts") event_.begin_ns = NanosecondsOf(value);
    if (key == "dur") event_.duration_ns = std::max<int64_t>(NanosecondsOf(value).value_or(0), 0);
  }

  const std::function<void(const TorchEvent&)>& visit_;
  size_t depth_ = 0;
  std::array<std::string, kArguments + 1> keys_;  // The last at each depth.
  TorchEvent event_;
  std::string nested_;  // The argument in hand, if it is a list or an object.
  TorchHeader header_;
  bool has_events_ = false;
  size_t error_at_ = 0;
};

}  // namespace

bool LooksLikeTorchTrace(const std::filesystem::path& path) {
  const std::string name = path.filename();
  if (name.ends_with(".json.zst")) return true;
  if (!name.ends_with(".json") && !name.ends_with(".json.gz")) return false;
  if (name.find(".pt.trace.json") != std::string::npos) return true;
  // JAX writes Chrome's JSON too, beside its profile, and with no such key.
  GzipBuffer buffer(path);
  const std::string_view start = buffer.Peek();
  const auto has = [&](std::string_view key) { return start.find(key) != std::string_view::npos; };
  return has("\"schemaVersion\"") && (has("\"deviceProperties\"") || has("\"traceEvents\""));
}

TorchHeader ReadTorchTrace(const std::filesystem::path& path,
                           const std::function<void(const TorchEvent&)>& visit) {
  if (path.extension() == ".zst")
    throw Error(Show(path) + " must first be unpacked, with `zstd -d`");
  GzipBuffer buffer(path);
  std::istream stream(&buffer);
  TorchParser parser(visit);
  if (!nlohmann::json::sax_parse(stream, &parser)) {
    throw Error(buffer.Peek().empty()
                    ? Show(path) + " is cut short, as when its job is killed while writing it"
                    : fmt::format("{} is damaged: it is not JSON at byte {}", Show(path),
                                  Count(parser.error_at())));
  }
  if (!parser.has_events()) throw Error(Show(path) + " is not a trace of torch.profiler");
  return parser.header();
}

}  // namespace libprof
