// What a run is of, so that it can be told from others later.
#pragma once

#include <filesystem>

#include "proto/messages.h"

namespace libprof {

// Sets the name, the tags and the invocation, from the environment.
void AddLabels(ProcessInfo& process);

// Sets the commit and the branch of the git checkout that holds `folder`, if one does.
void AddCheckout(const std::filesystem::path& folder, ProcessInfo& process);

// Sets the libraries, from the text of /proc/self/maps.
void AddLibraries(std::string_view maps, ProcessInfo& process);

}  // namespace libprof
