#include "merge/base/formatter.h"
#include "merge/cli/arguments.h"
#include "merge/cli/commands.h"
#include "merge/history/choose.h"

namespace libprof {
namespace {

void AddRunArgument(CLI::App& command, std::vector<std::string>& runs) {
  command
      .add_option("RUN", runs,
                  "A run's folder, id or name, or a log directory for its newest run (default: "
                  "$LIBPROF_DIR or libprof-out). Give several folders if the ranks wrote to their "
                  "own nodes' disks")
      ->type_name("");
}

CLI::Option* AddPart(CLI::App& command, const std::string& name, Selection& selection,
                     void (Selection::*set)(std::string_view), const std::string& help) {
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
}

void AddWindow(CLI::App& command, Selection& selection) {
  AddPart(command, "--window", selection, &Selection::SetWindow,
          "Take only this part of the run, in seconds from its start, such as 1.5:2")
      ->type_name("BEGIN:END");
}

void AddSelection(CLI::App& command, Selection& selection) {
  AddPart(command, "--ranks", selection, &Selection::SetRanks,
          "Show only these ranks, such as 0-3,8")
      ->type_name("LIST");
  AddWindow(command, selection);
}

CLI::Option* AddRegion(CLI::App& command, AnalysisOptions& options) {
  return command
      .add_option("--region", options.region, "Take only the time inside this NVTX range")
      ->type_name("RANGE")
      ->check(RequireText);
}

CLI::Option* AddSteps(CLI::App& command, AnalysisOptions& options) {
  return command
      .add_option("--steps", options.step_range,
                  "The NVTX range that marks a step (default: steps are found from the calls)")
      ->type_name("RANGE")
      ->check(RequireText);
}

CLI::App* AddMerge(CLI::App& app, MergeOptions& options) {
  CLI::App* command = app.add_subcommand(
      "merge", "Join a run's ranks into one timeline, for XProf or another tool");
  AddRunArgument(*command, options.runs);
  std::vector<std::string> formats(kMergeFormats.size());
  std::ranges::transform(kMergeFormats, formats.begin(), &MergeFormat::name);
  const auto set_format = [&options](const std::string& name) {
    options.format = *std::ranges::find(kMergeFormats, name, &MergeFormat::name);
  };
  command
      ->add_option_function<std::string>("--format", set_format,
                                         "The format (default: xplane, which is XProf's)")
      ->type_name("FORMAT")
      ->check(CLI::IsMember(formats));
  command
      ->add_option(
          "-o,--output", options.output,
          "Where to write. For xplane, another log directory or a file whose name ends in .pb")
      ->type_name("PATH");
  CLI::Option* with = command
                          ->add_option("--with", options.timeline.other_profiles,
                                       "Add the profiles that the job wrote to PATH with "
                                       "jax.profiler or torch.profiler. It may be repeated")
                          ->type_name("PATH")
                          ->allow_extra_args(false);
  TimelineOptions& timeline = options.timeline;
  AddSelection(*command, timeline.selection);
  CLI::Option* steps = AddSteps(*command, timeline.analysis);
  CLI::Option* most =
      command
          ->add_option_function<std::string>(
              "--max-events",
              [&timeline](const std::string& text) {
                const std::optional<double> events = ParseReal(text);
                if (!events || *events < 100 || *events > 1e12)
                  throw CLI::ValidationError(
                      "--max-events",
                      ShellWord(text) + " is not a number from 100 up, such as 5e6");
                timeline.max_events = static_cast<uint64_t>(*events);
              },
              "Fold short events into blocks if a file would have more (default: " +
                  Count(XprofFormat().limits().usual_events) + ", or for perfetto " +
                  Count(PerfettoFormat().limits().usual_events) + ")")
          ->type_name("N");
  command->add_flag("--per-host", timeline.per_host, "Write a file for each host");
  command->callback([&options, with, steps, most] {
    if (options.timeline.per_host &&
        (options.format.kind != MergeFormat::Kind::kXplane || options.output.ends_with(".pb")))
      throw CLI::ValidationError("--per-host", "it writes XProf's files into a log directory");
    for (const CLI::Option* option : {with, steps, most}) {
      if (option->count() != 0 && !options.format.is_timeline)
        throw CLI::ValidationError(option->get_name(), "it is for the formats xplane and perfetto");
    }
  });
  command->footer(
      "Examples:\n  prof merge\n  prof merge --ranks 0-3,8 --window 1.5:2\n"
      "  prof merge --format sqlite -o run.sqlite\n  mpirun -n 8 prof merge --per-host");
  return command;
}

CLI::App* AddReport(CLI::App& app, ReportOptions& options) {
  CLI::App* command =
      app.add_subcommand("report", "Show where the time went, and whose fault that was");
  AddRunArgument(*command, options.runs);
  command->add_flag("--json", options.json, "Print JSON, in seconds and bytes");
  CLI::Option* html = command
                          ->add_option("--html", options.html,
                                       "Write the report as one self-contained page with charts")
                          ->type_name("FILE")
                          ->check(RequireText);
  command
      ->add_flag("--source", options.source,
                 "Include the source code of the most costly lines in the page")
      ->needs(html);
  CLI::Option* all = command->add_flag("--all", options.all,
                                       "Print every table, instead of a summary of one screen");
  CLI::Option* steps = AddSteps(*command, options.analysis);
  AddSelection(*command, options.analysis.part);
  CLI::Option* region = AddRegion(*command, options.analysis);
  command
      ->add_flag("--events", options.events,
                 "List the calls in order of time, instead of the report")
      ->excludes(html, all, steps, region);
  command->footer(
      "Examples:\n  prof report --all\n  prof report --html report.html --source\n"
      "  prof report --json > report.json\n  prof report --region solve --ranks 0-3\n"
      "  prof report --events --ranks 0,7 --window 1.5:1.6");
  return command;
}

CLI::App* AddWhatIf(CLI::App& app, WhatIfOptions& options) {
  CLI::App* command = app.add_subcommand("whatif", "Predict the run's time after a change");
  AddRunArgument(*command, options.runs);
  AddScenario(*command, options.scenario);
  AddWindow(*command, options.analysis.part);
  command->add_flag("--json", options.json, "Print JSON, in seconds");
  command->footer(
      "Examples:\n  prof whatif --balance\n  prof whatif --speedup solve=2 --network ideal\n"
      "  prof whatif libprof-out --like-the-others 3 --latency +5us");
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
      ->check(RequireSvg);
  command->add_option("--bundle", options.bundle, "Also write a ZIP archive for a support ticket")
      ->type_name("FILE")
      ->check(RequireText);
  AddSteps(*command, options.analysis);
  CLI::Option* check =
      command->add_flag("--check", options.check,
                        "Exit with status 3 on a leak, or if memory use passed the threshold");
  command
      ->add_option("--threshold", options.threshold_percent,
                   "How much of its memory limit a rank may use before --check fails (default: 90)")
      ->type_name("PERCENT")
      ->check(CLI::Range(0.0, 100.0).description(""))
      ->needs(check);
  command->footer(
      "Examples:\n  prof memory --plot memory.svg\n  prof memory --check --threshold 80\n"
      "  prof memory --bundle ticket.zip");
  return command;
}

CLI::App* AddView(CLI::App& app, ViewOptions& options) {
  CLI::App* command = app.add_subcommand(
      "view",
      "Serve a run's timeline in the XProf viewer on localhost, merging it first if needed");
  AddRunArgument(*command, options.runs);
  command
      ->add_option("--port", options.port, "The port (default: 8791, or another if that is taken)")
      ->type_name("PORT");
  command->footer("Example:\n  prof view --port 6006");
  return command;
}

CLI::App* AddLocate(CLI::App& app, LocateOptions& options) {
  CLI::App* command = app.add_subcommand("locate")->group("");
  AddRunArgument(*command, options.runs);
  return command;
}

CLI::App* AddTable(CLI::App& app, TableOptions& options) {
  CLI::App* command = app.add_subcommand("table")->group("");
  AddRunArgument(*command, options.runs);
  command->add_option("--name", options.table)->required();
  AddSelection(*command, options.selection);
  return command;
}

}  // namespace

std::vector<Command> AddReadCommands(CLI::App& app) {
  return {MakeCommand(app, AddMerge, MergeCommand),   MakeCommand(app, AddReport, ReportCommand),
          MakeCommand(app, AddWhatIf, WhatIfCommand), MakeCommand(app, AddStatus, StatusCommand),
          MakeCommand(app, AddMemory, MemoryCommand), MakeCommand(app, AddView, ViewCommand),
          MakeCommand(app, AddLocate, LocateCommand), MakeCommand(app, AddTable, TableCommand)};
}

}  // namespace libprof
