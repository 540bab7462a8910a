// prof's command line.

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "merge/base/error.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/doctor/child.h"
#include "proto/settings.h"

namespace libprof {
namespace {

// The table in docs/reference.md.
std::string SettingsTable() {
  std::string table = "| Option | Variable | Values | Default | Meaning |\n|---|---|---|---|---|\n";
  for (const Setting* setting : kSettings) {
    const std::vector<std::string> choices = setting->Choices();
    std::string values(setting->form.empty() ? "any" : setting->form);
    if (!choices.empty()) values = fmt::format("`{}`", fmt::join(choices, "`, `"));
    table += fmt::format(
        "| `{} {}` | `{}` | {} | {} | {} |\n", setting->option, setting->value_name,
        setting->variable, values,
        setting->fallback.empty() ? "none" : fmt::format("`{}`", setting->fallback), setting->help);
  }
  return table;
}

void AddRunArgument(CLI::App& command, std::vector<std::string>& runs) {
  command
      .add_option("RUN", runs,
                  "A run's folder, or a log directory for its newest run (default: $LIBPROF_DIR "
                  "or libprof-out). Name several if the ranks wrote to their own nodes' disks")
      ->type_name("");
}

// The command of `prof run` never meets the parser, which would take its options and split a word
// such as [a,b]. It starts after --, or at the first word that is neither an option nor its value.
std::vector<std::string> SplitOffCommand(std::vector<std::string>& words) {
  size_t end = 1;
  while (end < words.size() && words[end] != "--" && words[end].starts_with('-')) {
    const bool takes_value =
        std::ranges::find(kSettings, words[end], &Setting::option) != kSettings.end();
    end = std::min(words.size(), end + (takes_value ? 2 : 1));
  }
  const size_t start = end + (end < words.size() && words[end] == "--" ? 1 : 0);
  std::vector<std::string> command(words.begin() + static_cast<ptrdiff_t>(start), words.end());
  words.resize(end);
  return command;
}

std::string RequireTag(const std::string& text) {
  return ParseTag(text) ? "" : ShellWord(text) + " is not KEY=VALUE";
}

CLI::App* AddRun(CLI::App& app, RunOptions& options) {
  CLI::App* command = app.add_subcommand("run", "Profile a launch, and return its exit status");
  for (const Setting* setting : kSettings) {
    if (setting == &kTagsSetting) {
      command->add_option(std::string(setting->option), options.tags, std::string(setting->help))
          ->type_name(std::string(setting->value_name))
          ->allow_extra_args(false)
          ->check(RequireTag);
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
  command->footer("The command follows --, as in:\n  prof run -- mpirun -n 4 ./app");
  return command;
}

std::array<CLI::Option*, 2> AddSelection(CLI::App& command, Selection& selection) {
  const auto add = [&](const std::string& name, void (Selection::*set)(std::string_view),
                       const std::string& help) {
    return command.add_option_function<std::string>(
        name,
        [&selection, name, set](const std::string& text) {
          try {
            (selection.*set)(text);
          } catch (const std::invalid_argument& error) {
            throw CLI::ValidationError(name, error.what());
          }
        },
        help);
  };
  return {add("--ranks", &Selection::SetRanks, "Show only these ranks")->type_name("LIST"),
          add("--window", &Selection::SetWindow, "Show only this time, in seconds from the start")
              ->type_name("BEGIN:END")};
}

std::string RequireText(const std::string& value) { return value.empty() ? "it is empty" : ""; }

CLI::Option* AddSteps(CLI::App& command, AnalysisOptions& options) {
  return command
      .add_option("--steps", options.step_range,
                  "The NVTX range that marks a step (default: steps are found from the calls)")
      ->type_name("RANGE")
      ->check(RequireText);
}

CLI::App* AddMerge(CLI::App& app, MergeOptions& options) {
  CLI::App* command = app.add_subcommand("merge", "Join a run's ranks into one timeline for XProf");
  AddRunArgument(*command, options.runs);
  command->add_option("--format", "The timeline's format")
      ->type_name("FORMAT")
      ->check(CLI::IsMember({"xplane"}));
  command
      ->add_option("-o,--output", options.output,
                   "Another log directory to write to, or a file whose name ends in .pb")
      ->type_name("PATH");
  command
      ->add_option("--with", options.with,
                   "Join the profiles that the run's processes wrote there with jax.profiler")
      ->type_name("DIR")
      ->allow_extra_args(false);
  AddSelection(*command, options.selection);
  AddSteps(*command, options.analysis);
  command->footer(
      "Examples:\n  prof merge\n  prof merge --ranks 0-3,8 --window 1.5:2\n"
      "  prof merge --with /tmp/jax-trace");
  return command;
}

CLI::App* AddReport(CLI::App& app, ReportOptions& options) {
  CLI::App* command =
      app.add_subcommand("report", "Show where the time went, and whose fault that was");
  AddRunArgument(*command, options.runs);
  command->add_flag("--json", options.json, "Print JSON, in seconds and bytes");
  CLI::Option* html = command
                          ->add_option("--html", options.html,
                                       "Write one page with charts, which needs nothing else")
                          ->type_name("FILE")
                          ->check(RequireText);
  CLI::Option* steps = AddSteps(*command, options.analysis);
  CLI::Option* events =
      command->add_flag("--events", options.events, "List the calls in order of time instead")
          ->excludes(html, steps);
  for (CLI::Option* option : AddSelection(*command, options.selection)) option->needs(events);
  command->footer(
      "Examples:\n  prof report --html report.html\n  prof report --json > report.json\n"
      "  prof report --events --ranks 0,7 --window 1.5:1.6");
  return command;
}

CLI::App* AddStatus(CLI::App& app, StatusOptions& options) {
  CLI::App* command = app.add_subcommand(
      "status", "Show what each rank is doing, or was when it stopped, and who waits for whom");
  AddRunArgument(*command, options.runs);
  command->add_flag("--json", options.json, "Print JSON; with --watch, a line for each refresh");
  CLI::Option* watch =
      command->add_flag("--watch", options.watch, "Refresh until no rank is running");
  command->add_option("--interval", options.interval_s, "The time between refreshes (default: 2)")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.1, 86400.0).description(""))
      ->needs(watch);
  command->add_flag("--check", options.check, "Exit with status 3 on a deadlock");
  command->footer("Examples:\n  prof status\n  prof status --watch --interval 10");
  return command;
}

CLI::App* AddMemory(CLI::App& app, MemoryOptions& options) {
  CLI::App* command =
      app.add_subcommand("memory", "Show peaks and leaks, and whether a rank ran out of memory");
  AddRunArgument(*command, options.runs);
  command->add_flag("--json", options.json, "Print JSON, in seconds and bytes");
  command->add_option("--plot", options.plot, "Also draw memory and utilisation over time, as SVG")
      ->type_name("FILE")
      ->check([](const std::string& name) {
        return name.ends_with(".svg") ? "" : "name a file that ends in .svg";
      });
  command->add_option("--bundle", options.bundle, "Also write a ZIP archive for a support ticket")
      ->type_name("FILE")
      ->check(RequireText);
  AddSteps(*command, options.analysis);
  CLI::Option* check = command->add_flag(
      "--check", options.check, "Exit with status 3 on a leak, or on use above the threshold");
  command
      ->add_option("--threshold", options.threshold_percent,
                   "Of a rank's nearest limit (default: 90)")
      ->type_name("PERCENT")
      ->check(CLI::Range(0.0, 100.0).description(""))
      ->needs(check);
  command->footer(
      "Examples:\n  prof memory --plot memory.svg\n  prof memory --check --threshold 80\n"
      "  prof memory --bundle ticket.zip");
  return command;
}

CLI::App* AddView(CLI::App& app, ViewOptions& options) {
  CLI::App* command = app.add_subcommand("view", "Merge if needed, and serve XProf on localhost");
  AddRunArgument(*command, options.runs);
  command
      ->add_option("--port", options.port, "The port (default: 8791, or another if that is taken)")
      ->type_name("PORT");
  command->footer("Example:\n  prof view --port 6006");
  return command;
}

CLI::App* AddDoctor(CLI::App& app, DoctorOptions& options) {
  CLI::App* command = app.add_subcommand("doctor", "Show what this machine can trace, and why not");
  command->add_flag(
      "--gpu", options.gpu,
      "Also profile kernels, copies and NCCL with known answers, and check the trace");
  command->footer("Example, on a compute node:\n  prof doctor --gpu");
  return command;
}

int Main(std::vector<std::string> words) {
  if (!words.empty() && words[0] == doctor::kChildCommand) return doctor::RunAsChild(words);
  CLI::App app("A profiler for MPI and CUDA programs that need not be rebuilt.", "prof");
  app.set_version_flag("--version", "prof " LIBPROF_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Example:\n  prof run -- mpirun -n 4 ./app\n  prof report\n  prof view");
  RunOptions run;
  MergeOptions merge;
  ReportOptions report;
  StatusOptions status;
  MemoryOptions memory;
  ViewOptions view;
  DoctorOptions doctor;
  const CLI::App* run_command = AddRun(app, run);
  const CLI::App* merge_command = AddMerge(app, merge);
  const CLI::App* report_command = AddReport(app, report);
  const CLI::App* status_command = AddStatus(app, status);
  const CLI::App* memory_command = AddMemory(app, memory);
  const CLI::App* view_command = AddView(app, view);
  const CLI::App* doctor_command = AddDoctor(app, doctor);

  if (!words.empty() && words[0] == "run") run.command = SplitOffCommand(words);
  try {
    std::ranges::reverse(words);  // As the parser takes them.
    app.parse(words);
    if (*run_command && run.command.empty()) {
      throw CLI::ValidationError("no command to run, as in `prof run -- mpirun -n 4 ./app`");
    }
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    PrintMessage(fmt::format("{}\nSee `prof {}--help`.", error.what(), command));
    return kExitUsage;
  }

  if (*run_command) return RunCommand(run);
  if (*merge_command) return MergeCommand(merge);
  if (*report_command) return ReportCommand(report);
  if (*status_command) return StatusCommand(status);
  if (*memory_command) return MemoryCommand(memory);
  if (*view_command) return ViewCommand(view);
  if (*doctor_command) return DoctorCommand(doctor);
  std::fputs(app.help().c_str(), stderr);
  return kExitUsage;
}

}  // namespace
}  // namespace libprof

int main(int argc, char** argv) {
  try {
    return libprof::Main({argv + 1, argv + argc});
  } catch (const std::filesystem::filesystem_error& error) {
    libprof::PrintMessage("cannot use " + libprof::Show(error.path1()) + ": " +
                          error.code().message());
  } catch (const std::exception& error) {
    libprof::PrintMessage(error.what());
  }
  return libprof::kExitFailed;
}
