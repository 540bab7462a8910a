#pragma once

#include <functional>
#include <map>

#include "merge/model/run.h"
#include "merge/read/read_context.h"
#include "proto/trace.pb.h"

namespace libprof {

// Turns the addresses of one frame into the Catalog's stacks. All may throw DecodeError.
class StackReader {
 public:
  using Modules = google::protobuf::RepeatedPtrField<pb::Module>;

  StackReader(const Modules& modules, const ProcessInfo& process, ReadContext& context);

  // For the nodes of a frame of samples.
  StackReader(const pb::Activities& frame, const ProcessInfo& process, ReadContext& context);

  uint32_t ModuleOf(uint64_t id) const;
  uint32_t StackOf(const pb::Site& site) const;
  // Its first address has no offset yet: that is each sample's own.
  Catalog::Stack StackOf(const pb::SampledStack& sampled) const;

  // The stack whose innermost frame is `node`. `nodes` are by id, and `text` gives a text by its
  // id.
  uint32_t StackOf(uint64_t node, const std::vector<const pb::StackNode*>& nodes,
                   const std::function<const std::string&(uint32_t)>& text) const;

 private:
  void Define(const Modules& modules);
  Catalog::Stack StackOf(uint32_t module, uint64_t offset,
                         const google::protobuf::RepeatedField<uint64_t>& callers) const;

  ReadContext& context_;
  std::map<uint64_t, uint32_t> modules_;  // By the frame's id.
};

}  // namespace libprof
