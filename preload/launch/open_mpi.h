// Open MPI passes on only the variables that it is told to, by -x or by the parameter
// mca_base_env_list. Version 4 ends a job that uses both, so we use the one that the user does.
#pragma once

#include <optional>

#include "collector/host.h"
#include "preload/launch/launch_line.h"

namespace libprof::launch {

// An MCA parameter's value on the command line.
inline std::string* ParameterWord(Words& words, std::string_view name) {
  for (const size_t at : Options(words)) {
    if (OptionName(words[at]).ends_with("mca") && words[at + 1] == name) return &words[at + 2];
  }
  return nullptr;
}

// The files that may set parameters, those that count most first.
inline Words ParameterFiles(const Words& words, const std::filesystem::path& prefix) {
  std::string lists;
  for (const size_t at : Options(words)) {
    const std::string_view name = OptionName(words[at]);
    if ((name == "tune" || name == "am") && at + 1 < words.size()) lists += words[at + 1] + ",";
  }
  for (const std::string name : {"envar_file_prefix", "param_file_prefix", "param_files"}) {
    lists += Environment("OMPI_MCA_mca_base_" + name) + ",";
  }
  Words files = Split(lists, ",:");
  files.push_back(Environment("HOME") + "/.openmpi/mca-params.conf");
  files.push_back(prefix == "/usr" ? "/etc/openmpi/openmpi-mca-params.conf"
                                   : prefix / "etc/openmpi-mca-params.conf");
  return files;
}

// From a line `name = value` or, in a tuning file, `--mca name value`.
inline std::optional<std::string> ParameterInFile(const std::string& path, std::string_view name) {
  std::optional<std::string> value;
  std::error_code error;
  // A pipe would be empty by the time that the launcher read it.
  if (!std::filesystem::is_regular_file(path, error)) return value;
  for (const std::string& line : Split(ReadSmallFile(path), "\r\n")) {
    const Words parts = Split(line, " \t\"'");
    if (parts.empty() || parts[0].starts_with('#')) continue;
    const auto found = std::ranges::find(parts, name);
    if (parts[0].starts_with('-')) {
      if (parts.end() - found > 1) value = found[1];
    } else if (parts[0].substr(0, parts[0].find('=')) == name) {
      const size_t begin = line.find_first_not_of(" \t\"", line.find('=') + 1);
      const size_t end = line.find_last_not_of(" \t\"") + 1;
      value = begin < end ? line.substr(begin, end - begin) : "";
    }
  }
  return value;
}

inline std::optional<std::string> Parameter(Words& words, const Words& files,
                                            const std::string& name) {
  if (const std::string* word = ParameterWord(words, name)) return *word;
  if (const char* value = std::getenv(("OMPI_MCA_" + name).c_str())) return value;
  for (const std::string& file : files) {
    if (std::optional<std::string> value = ParameterInFile(file, name)) return value;
  }
  return std::nullopt;
}

// `prefix` is the folder that Open MPI is installed in.
inline void ForwardByOpenMpi(Words& words, const Variables& variables,
                             const std::filesystem::path& prefix) {
  const std::string list_name = "mca_base_env_list";
  const Words files = ParameterFiles(words, prefix);
  if (const std::optional<std::string> list = Parameter(words, files, list_name)) {
    const std::string separator = Parameter(words, files, list_name + "_delimiter").value_or("");
    const std::string extended =
        ExtendedList(*list, separator.empty() ? ';' : separator[0], variables);
    if (std::string* word = ParameterWord(words, list_name)) {
      *word = extended;
    } else {
      setenv(("OMPI_MCA_" + list_name).c_str(), extended.c_str(), 1);
    }
    return;
  }

  // In version 4, -x holds for one program only. Backwards, since inserting moves what follows.
  const std::vector<Section> sections = Sections(words);
  for (size_t left = sections.size(); left > 0; --left) {
    const Section& section = sections[left - 1];
    Words added;
    for (const Variable& variable : variables) {
      bool given = false;
      for (const size_t at : section.options) {
        if (OptionName(words[at]) == "x") given = variable.Claim(words[at + 1]) || given;
      }
      if (!given) added.insert(added.end(), {"-x", variable.name});
    }
    Insert(words, section.begin, added);
  }
}

}  // namespace libprof::launch
