#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/cli/arguments.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "proto/settings.h"
#include "proto/text.h"

namespace libprof {
namespace {

// The table in docs/reference/commands.md.
std::string SettingsTable() {
  std::string table = "| Option | Variable | Values | Default | Meaning |\n|---|---|---|---|---|\n";
  for (const Setting* setting : kSettings) {
    const std::vector<std::string> choices = setting->Choices();
    std::string values(setting->form.empty() ? "any" : setting->form);
    if (!choices.empty()) values = fmt::format("`{}`", fmt::join(choices, "`, `"));
    table += fmt::format(
        "| `{}{}{}` | `{}` | {} | {} | {} |\n", setting->option,
        setting->value_name.empty() ? "" : " ", setting->value_name, setting->variable, values,
        setting->fallback.empty() ? "none" : fmt::format("`{}`", setting->fallback), setting->help);
  }
  return table;
}

// The command of `prof run` never meets the parser, which would take its options and split a word
// such as [a,b]. It starts after --, or at the first word that is neither an option nor its value.
std::vector<std::string> SplitOffCommand(std::vector<std::string>& words) {
  size_t end = 1;
  while (end < words.size() && words[end] != "--" && words[end].starts_with('-')) {
    const auto* const setting = std::ranges::find(kSettings, words[end], &Setting::option);
    const bool takes_value = setting != kSettings.end() && !(*setting)->value_name.empty();
    end = std::min(words.size(), end + (takes_value ? 2 : 1));
  }
  const size_t start = end + (end < words.size() && words[end] == "--" ? 1 : 0);
  std::vector<std::string> command(words.begin() + static_cast<ptrdiff_t>(start), words.end());
  words.resize(end);
  return command;
}

CLI::App* AddRun(CLI::App& app, RunOptions& options) {
  CLI::App* command =
      app.add_subcommand("run", "Run a command with profiling on, and exit with its status");
  for (const Setting* setting : kSettings) {
    if (setting == &kTagsSetting) {
      command->add_option(std::string(setting->option), options.tags, std::string(setting->help))
          ->type_name(std::string(setting->value_name))
          ->allow_extra_args(false)
          ->check(RequireTag);
      continue;
    }
    if (setting->value_name.empty()) {
      command->add_flag_callback(
          std::string(setting->option),
          [&options, setting] { options.settings[setting->variable] = "1"; },
          std::string(setting->help));
      continue;
    }
    const std::string fallback =
        setting->fallback.empty() ? "" : fmt::format(" (default: {})", setting->fallback);
    CLI::Option* option =
        command
            ->add_option(std::string(setting->option), options.settings[setting->variable],
                         std::string(setting->help) + fallback)
            ->type_name(std::string(setting->value_name))
            ->envname(setting->variable);
    if (!setting->choices.empty()) option->check(CLI::IsMember(setting->Choices()));
    if (setting->has_form == nullptr) continue;
    option->check([setting](const std::string& value) {
      return setting->Accepts(value) ? ""
                                     : fmt::format("{} is not {}", ShellWord(value), setting->form);
    });
  }
  command
      ->add_flag_callback("--settings-table",
                          [] {
                            PrintResult(SettingsTable());
                            throw CLI::Success();
                          })
      ->group("");
  command->callback([&options] {
    if (options.command.empty())
      throw CLI::ValidationError("no command to run, as in `prof run -- mpirun -n 4 ./app`");
  });
  command->footer("The command follows --, as in:\n  prof run -- mpirun -n 4 ./app");
  return command;
}

}  // namespace

std::string RequireTag(const std::string& text) {
  return ParseTag(text) ? "" : ShellWord(text) + " is not KEY=VALUE";
}

Command AddRunCommand(CLI::App& app, std::vector<std::string>& words) {
  auto options = std::make_shared<RunOptions>();
  if (!words.empty() && words[0] == "run") options->command = SplitOffCommand(words);
  return {AddRun(app, *options), [options] { return RunCommand(*options); }};
}

}  // namespace libprof
