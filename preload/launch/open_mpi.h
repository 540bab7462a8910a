// Open MPI passes on only the variables that it is told to, by -x or by the parameter
// mca_base_env_list. Version 4 ends a job that uses both, so we use the one that the user does.
#pragma once

#include <optional>

#include "collector/host.h"
#include "collector/log.h"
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
  for (const std::string_view option : {"tune", "am"}) {
    for (const std::string& list : Values(words, option)) lists += list + ",";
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

inline std::string SettingsText(const std::string& path) {
  std::error_code error;
  // A pipe would be empty by the time that the launcher read it.
  return std::filesystem::is_regular_file(path, error) ? ReadSmallFile(path) : "";
}

// From a line `name = value` or, in a tuning file, `--mca name value`.
inline std::optional<std::string> ParameterInFile(const std::string& path, std::string_view name) {
  std::optional<std::string> value;
  for (const std::string& line : Split(SettingsText(path), "\r\n")) {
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

inline bool HasExportFlag(const std::string& path) {
  return std::ranges::any_of(Split(SettingsText(path), " \t\r\n"),
                             [](const std::string& word) { return OptionName(word) == "x"; });
}

// The word after a section's -x that names `variable`, extended. Empty if there is none.
inline std::string ClaimExport(Words& words, const Section& section, const Variable& variable) {
  std::string claimed;
  for (const size_t at : section.options) {
    if (OptionName(words[at]) == "x" && variable.Claim(words[at + 1])) claimed = words[at + 1];
  }
  return claimed;
}

struct OpenMpi {
  std::filesystem::path prefix;  // The folder that it is installed in.
  // From version 5, the first program's -x holds for the others too, and for those in an --app
  // file.
  bool shares_exports = false;
};

inline void AddExports(Words& words, const Variables& variables, const OpenMpi& mpi) {
  // Backwards, since inserting moves what follows.
  const std::vector<Section> sections = Sections(words);
  for (size_t left = sections.size(); left > 0; --left) {
    const Section& section = sections[left - 1];
    Words added;
    for (const Variable& variable : variables) {
      if (!ClaimExport(words, section, variable).empty()) continue;
      const std::string first = mpi.shares_exports ? ClaimExport(words, sections[0], variable) : "";
      added.insert(added.end(), {"-x", first.empty() ? variable.name : first});
    }
    Insert(words, section.begin, added);
  }
}

inline void ForwardByOpenMpi(Words& words, const Variables& variables, const OpenMpi& mpi) {
  const std::string list_name = "mca_base_env_list";
  Words files = ParameterFiles(words, mpi.prefix);
  std::optional<std::string> list = Parameter(words, files, list_name);
  const std::string separator = Parameter(words, files, list_name + "_delimiter").value_or("");

  const Words app_files = Values(words, "app");
  if (!list && !app_files.empty() && !mpi.shares_exports) {
    files.push_back(app_files.front());
    if (!Values(words, "x").empty() || std::ranges::any_of(files, HasExportFlag)) {
      if (SettingsText(app_files.front()).find("LD_PRELOAD") != std::string::npos) return;
      return log::Warn(
          "ranks on other nodes will not be traced: add `-x LD_PRELOAD -x LIBPROF_DIR` to each "
          "line of the --app file.");
    }
    list = "";
  }
  if (!list) return AddExports(words, variables, mpi);

  const std::string extended =
      ExtendedList(*list, separator.empty() ? ';' : separator[0], variables);
  if (std::string* word = ParameterWord(words, list_name)) {
    *word = extended;
  } else {
    setenv(("OMPI_MCA_" + list_name).c_str(), extended.c_str(), 1);
  }
}

}  // namespace libprof::launch
