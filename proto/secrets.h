#pragma once

#include <string>
#include <vector>

namespace libprof {

// Replaces by *** what looks like a key, a token or a password: the value of an option, a variable
// or a field with such a name, the password of a URL, and tokens that their issuers mark. A word
// may be a script, a list or JSON. Masking twice changes nothing more.
std::vector<std::string> MaskSecrets(std::vector<std::string> command);

}  // namespace libprof
