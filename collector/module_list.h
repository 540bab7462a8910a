#pragma once

#include <map>
#include <mutex>
#include <string>

#include "proto/message_writer.h"

namespace libprof {

// The modules that a process's call sites have been in, each under one id for good. Totals by site
// name them by those.
//
// Threads: any.
class ModuleList {
 public:
  uint32_t IdOf(const ModuleInfo& module) {
    const std::lock_guard lock(mutex_);
    std::pair<std::string, std::string> key(module.path, module.build_id);
    if (const auto known = ids_.find(key); known != ids_.end()) return known->second;
    const auto id = static_cast<uint32_t>(ids_.size() + 1);
    std::string longer = message_;
    WriteModule(id, {.path = module.path, .build_id = module.build_id}, longer);
    ids_.emplace(std::move(key), id);
    message_ = std::move(longer);
    return id;
  }

  // A ModuleList of trace.proto.
  std::string Message() const {
    const std::lock_guard lock(mutex_);
    return message_;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, uint32_t> ids_;
  std::string message_;
};

}  // namespace libprof
