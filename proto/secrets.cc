#include "proto/secrets.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace libprof {
namespace {

constexpr std::string_view kMask = "***";
constexpr std::string_view kSpaces = " \t\r\n";
constexpr size_t kNowhere = std::string_view::npos;
// Shorter ones, as a URL's user or after an issuer's mark, are taken for names.
constexpr size_t kMinTokenBytes = 20;

bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
bool IsLower(char c) { return c >= 'a' && c <= 'z'; }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsOfName(char c) {
  return IsUpper(c) || IsLower(c) || IsDigit(c) || c == '_' || c == '-' || c == '.';
}

bool IsAny(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) != 0;
}

// In lower case: api and key for --api-key, API_KEY or apiKey.
std::vector<std::string> PartsOfName(std::string_view name) {
  std::vector<std::string> parts;
  char before = '_';
  for (const char c : name) {
    if (IsUpper(c) || IsLower(c)) {
      if (IsLower(before) ? IsUpper(c) : !IsUpper(before)) parts.emplace_back();
      parts.back() += IsUpper(c) ? static_cast<char>(c - 'A' + 'a') : c;
    }
    before = c;
  }
  return parts;
}

// Mostly its end tells: --max-tokens, --tokenizer and --key-file are how runs differ, and no
// secrets.
bool NamesSecret(std::string_view name) {
  const std::vector<std::string> parts = PartsOfName(name);
  if (parts.empty() || parts.front() == "no") return false;
  const std::string& last = parts.back();
  if (IsAny(last, {"file", "path", "dir", "name", "stdin"})) return false;
  if (IsAny(last, {"key", "pass", "pw", "auth", "authorization", "bearer", "cookie", "sig",
                   "signature", "creds", "credential", "credentials"}))
    return true;
  if (last == "pwd") return name != "PWD";
  if (last == "id") return parts.size() > 1 && parts[parts.size() - 2] == "key";
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"token", "apikey", "accesskey", "secretkey", "privatekey", "authkey"});
  constexpr auto kAnywhere =
      std::to_array<std::string_view>({"password", "passwd", "passphrase", "secret"});
  const auto ends_in_any = [](const std::string& part, const auto& endings) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return part.ends_with(end); });
  };
  return ends_in_any(last, kEndings) || std::ranges::any_of(parts, [&](const std::string& part) {
           return ends_in_any(part, kAnywhere);
         });
}

bool IsMarkedToken(std::string_view name) {
  constexpr auto kMarks =
      std::to_array<std::string_view>({"hf_", "sk-", "ghp_", "gho_", "ghs_", "github_pat_",
                                       "glpat-", "xoxb-", "xoxp-", "AKIA", "nvapi-"});
  return name.size() >= kMinTokenBytes && name.find('.') == kNowhere &&
         std::ranges::any_of(name, IsUpper) &&
         std::ranges::any_of(kMarks, [&](std::string_view mark) { return name.starts_with(mark); });
}

struct Span {
  size_t begin = 0;
  size_t end = 0;
};

// Of a value in a script, a list or JSON.
Span ValueAt(std::string_view text, size_t at) {
  if (at < text.size() && (text[at] == '"' || text[at] == '\'')) {
    size_t end = at + 1;
    while (end < text.size() && text[end] != text[at]) end += text[end] == '\\' ? 2 : 1;
    return {at + 1, std::min(end, text.size())};
  }
  for (const std::string_view scheme : {"Bearer ", "Basic ", "token "}) {
    if (text.substr(at).starts_with(scheme)) at += scheme.size();
  }
  return {at, std::min(text.find_first_of(" \t\r\n,;&\"'}", at), text.size())};
}

// What follows a secret's name, which is that part of the word. Empty if no value does.
Span ValueAfter(std::string_view word, Span name) {
  const bool is_script =
      word.find_first_of(kSpaces) != kNowhere && word.find_first_of(";&|") != kNowhere;
  if (name.begin == 0 && word.substr(name.end).starts_with('=') && !is_script)
    return {name.end + 1, word.size()};
  size_t at = name.end;
  if (at < word.size() && (word[at] == '"' || word[at] == '\'')) ++at;
  const size_t next = std::min(word.find_first_not_of(kSpaces, at), word.size());
  if (next == word.size()) return {};
  if (word[next] == '=' || word[next] == ':')
    return ValueAt(word, std::min(word.find_first_not_of(kSpaces, next + 1), word.size()));
  const bool is_option =
      word[name.begin] == '-' && next != at && !word.substr(next).starts_with("--");
  return is_option ? ValueAt(word, next) : Span{};
}

// Of the URL whose :// ends there. People write passwords with '/', '#' and '@' unescaped.
Span PasswordAt(std::string_view word, size_t at) {
  std::string_view url = word.substr(at, word.find("://", at) - at);
  url = url.substr(0, url.find_first_of(kSpaces));
  const size_t path = url.find('/');
  const size_t colon = url.find(':');
  size_t end = url.substr(0, path).rfind('@');
  if (end == kNowhere && colon < path && path != kNowhere &&
      !std::ranges::all_of(url.substr(colon + 1, path - colon - 1), IsDigit)) {
    end = url.rfind('@');
  }
  if (end == kNowhere) return {};
  if (colon < end) return {at + colon + 1, at + end};
  return end >= kMinTokenBytes ? Span{at, at + end} : Span{};
}

std::string MaskWithin(std::string_view word) {
  std::string masked;
  size_t copied = 0;
  for (size_t at = 0; at < word.size();) {
    size_t end = at;
    while (end < word.size() && IsOfName(word[end])) ++end;
    const std::string_view name = word.substr(at, end - at);
    Span secret;
    if (word.substr(end).starts_with("://")) {
      secret = PasswordAt(word, end + 3);
    } else if (IsMarkedToken(name)) {
      secret = {at, end};
    } else if (NamesSecret(name)) {
      secret = ValueAfter(word, {at, end});
    }
    if (secret.begin < secret.end) {
      masked.append(word.substr(copied, secret.begin - copied)).append(kMask);
      copied = secret.end;
    }
    at = std::max({at + 1, end, copied});
  }
  return masked.append(word.substr(copied));
}

}  // namespace

std::vector<std::string> MaskSecrets(std::vector<std::string> command) {
  bool is_value = false;
  for (size_t at = 0; at < command.size(); ++at) {
    std::string& word = command[at];
    // As in Hydra's -genv NAME VALUE, and LAMMPS's -var.
    const bool is_named = at != 0 && IsAny(command[at - 1], {"-genv", "-env", "-var", "--set"});
    word = is_value && !word.starts_with("--") ? std::string(kMask) : MaskWithin(word);
    is_value = (is_named || word.starts_with('-')) && std::ranges::all_of(word, IsOfName) &&
               NamesSecret(word);
  }
  return command;
}

}  // namespace libprof
