#include "merge/cli/arguments.h"
#include "merge/cli/history_commands.h"
#include "proto/text.h"
#include "proto/values.h"

namespace libprof {
namespace {

CLI::Option* AddEach(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                     const std::string& type, const std::string& help) {
  return command.add_option(name, values, help)
      ->type_name(type)
      ->allow_extra_args(false)
      ->check(RequireText);
}

CLI::Option* AddText(CLI::App& command, const std::string& name, std::string& value,
                     const std::string& type, const std::string& help) {
  return command.add_option(name, value, help)->type_name(type)->check(RequireText);
}

CLI::Option* AddWhere(CLI::App& command, std::vector<std::string>& conditions) {
  return AddEach(command, "--where", conditions, "CONDITION",
                 "Take only the runs that meet a condition, such as size=128, name!=test or "
                 "'ranks>=4'. It may be repeated")
      ->check([](const std::string& text) {
        return Condition::Parse(text)
                   ? ""
                   : ShellWord(text) + " is not a condition such as size=128 or 'ranks>=4'";
      });
}

void AddMetric(CLI::App& command, Metric& metric, const std::vector<std::string>& further) {
  std::vector<std::string> names = Metric::Names();
  names.insert(names.begin() + 1, further.begin(), further.end());
  command.add_option("--metric", metric.name, "What to measure (default: time)")
      ->type_name("NAME")
      ->check(CLI::IsMember(names));
  AddText(command, "--region", metric.region, "NAME",
          "Measure one pass through this NVTX range instead of the whole run. The name `step` "
          "means one step");
}

void CheckRegion(const Metric& metric) {
  if (!metric.region.empty() && metric.name != "speedup" && metric.name != "efficiency" &&
      !metric.HasRegions())
    throw CLI::ValidationError("--region", "--metric " + metric.name + " is of the whole run");
}

// A bare number would be seconds or bytes, so that a forgotten unit would remove every trace.
template <typename Value>
CLI::Option* AddWithUnit(CLI::App& command, const std::string& name, std::optional<Value>& value,
                         std::optional<Value> (*parse)(std::string_view), const std::string& form,
                         const std::string& help) {
  return command.add_option_function<std::string>(
      name,
      [&value, parse, name, form](const std::string& text) {
        value = parse(text);
        const bool has_unit = value && std::isalpha(static_cast<unsigned char>(text.back())) != 0;
        if (!has_unit && text != "0")
          throw CLI::ValidationError(name, ShellWord(text) + " is not " + form);
      },
      help);
}

void AddPrune(CLI::App& command, RunsOptions& options) {
  PruneOptions& pruning = options.pruning;
  CLI::Option* prune = command.add_flag(
      "--prune", options.prune,
      "Show which runs' traces and timelines would be removed to free disk space. Summaries, "
      "labels, baselines and running jobs are kept");
  AddWithUnit(command, "--older-than", pruning.older_than_ns, ParseNs,
              "a time with its unit (s, m for minutes, h or d), such as 30d",
              "Prune the runs that ended longer ago than this, such as 30d or 12h")
      ->type_name("TIME")
      ->needs(prune);
  AddWithUnit(command, "--max-size", pruning.max_bytes, ParseBytes,
              "a size with its unit (K, M, G or T), such as 100G or 1.5T",
              "Prune the oldest runs until all runs together take no more than this, such as 100G")
      ->type_name("SIZE")
      ->needs(prune);
  command
      .add_flag_callback(
          "--yes", [&pruning] { pruning.dry_run = false; },
          "Remove the files, instead of only showing them")
      ->needs(prune);
}

CLI::App* AddRuns(CLI::App& app, RunsOptions& options) {
  CLI::App* command =
      app.add_subcommand("runs", "List, label and prune the runs in log directories");
  command
      ->add_option("DIR", options.places, "Log directories (default: $LIBPROF_DIR or libprof-out)")
      ->type_name("");
  AddWhere(*command, options.where);
  CLI::Option* runs = AddEach(*command, "--run", options.runs, "RUN",
                              "Take only the runs with this id or name. It may be repeated");
  command->add_flag("--json", options.json, "Print JSON, with the timings and the tags");
  CLI::Option* tags = command->add_flag("--tags", options.tags, "Show which tags and values exist");
  CLI::Option* timings =
      command
          ->add_flag("--timings", options.timings,
                     "Show the times of each run, its step and its regions, by rank")
          ->excludes(tags);
  Relabelling& change = options.relabelling;
  const auto add_change = [&](const std::string& name, const std::string& type,
                              const std::string& help,
                              const std::function<void(const std::string&)>& apply) {
    return command->add_option(name, help)->type_name(type)->take_all()->each(apply);
  };
  const std::array changes{
      add_change("--tag", "KEY=VALUE", "Set a tag on the runs that --run or --where chooses",
                 [&change](const std::string& text) {
                   const auto tag = ParseTag(text);
                   if (!tag) throw CLI::ValidationError(RequireTag(text));
                   change.tags[tag->first] = tag->second;
                 }),
      add_change("--untag", "KEY", "Remove a tag from the chosen runs",
                 [&change](const std::string& key) { change.tags[key] = std::nullopt; }),
      add_change("--name", "NAME", "Rename the chosen runs", [&change](const std::string& name) {
        if (name.size() > kMaxRunNameBytes)
          throw CLI::ValidationError("a name has at most 256 bytes");
        change.name = name;
      })};
  CLI::Option* calibrax = AddText(*command, "--calibrax", options.calibrax, "DIR",
                                  "Export the runs to this folder for the benchmark tool Calibrax");
  CLI::Option* baseline =
      AddText(*command, "--baseline", options.baseline, "RUN",
              "Make this run the baseline, with which `prof compare` compares by default")
          ->excludes(runs, calibrax);
  for (CLI::Option* option : changes) baseline->excludes(option);
  AddPrune(*command, options);
  const std::array not_with_prune{tags,       timings,  changes[0], changes[1],
                                  changes[2], calibrax, baseline};
  command->callback([&options, not_with_prune] {
    for (const CLI::Option* option : not_with_prune) {
      if (options.prune && option->count() != 0)
        throw CLI::ValidationError("--prune", "it cannot be combined with " + option->get_name() +
                                                  ". Choose runs with --where or --run");
    }
    if (options.prune && !options.pruning.older_than_ns && !options.pruning.max_bytes)
      throw CLI::ValidationError("--prune",
                                 "say what to remove, as in --older-than 30d or --max-size 100G");
    if ((options.relabelling.name || !options.relabelling.tags.empty()) && options.runs.empty() &&
        options.where.empty())
      throw CLI::ValidationError("choose the runs to change with --run or --where");
  });
  command->footer(
      "Examples:\n  prof runs --where size=128 --where 'ranks>=4'\n  prof runs --run before "
      "--timings\n"
      "  prof runs --run before --tag precision=float64\n  prof runs --baseline before\n"
      "  prof runs --prune --older-than 30d --max-size 100G --yes");
  return command;
}

CLI::App* AddCompare(CLI::App& app, CompareOptions& options) {
  CLI::App* command =
      app.add_subcommand("compare", "Show whether a run is faster or slower than another, and why");
  command
      ->add_option("RUN", options.runs,
                   "A run's folder, id or name, a tag as KEY=VALUE, or a log directory. Each is "
                   "compared with the first. A single RUN is compared with the baseline, and so is "
                   "the newest run if none is given")
      ->type_name("")
      ->check(RequireText);
  AddEach(*command, "--dir", options.places, "DIR",
          "A log directory in which to look up names and tags. It may be repeated");
  AddWhere(*command, options.where);
  AddMetric(*command, options.metric, {});
  CLI::Option* check =
      command
          ->add_option_function<std::string>(
              "--fail-above",
              [&options](const std::string& text) {
                // 0.05 might be meant either way.
                const std::optional<double> percent =
                    ParseReal(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
                if (!percent || *percent < 0 ||
                    (!text.ends_with('%') && *percent > 0 && *percent < 1))
                  throw CLI::ValidationError("--fail-above",
                                             ShellWord(text) + " is not a percentage such as 5%");
                options.threshold = *percent / 100;
              },
              "Exit with status 3 if a run is more than this much worse than the first, and the "
              "difference is beyond the noise")
          ->type_name("PERCENT");
  command->add_flag("--trend", options.trend, "Show how the metric changes from commit to commit")
      ->excludes(check);
  CLI::Option* json = command->add_flag("--json", options.json, "Print JSON, in seconds and bytes");
  command->add_flag("--markdown", options.markdown, "Print Markdown")->excludes(json);
  AddText(*command, "--html", options.html, "FILE", "Also write a page with a chart");
  command->callback([&options] { CheckRegion(options.metric); });
  command->footer(
      "Examples:\n  prof compare before after\n  prof compare --fail-above 5% --region solve\n"
      "  prof compare --trend --html trend.html");
  return command;
}

CLI::Option* AddScale(CLI::App& command, const std::string& name, std::optional<bool>& is_log,
                      const std::string& help) {
  return command
      .add_option_function<std::string>(
          name, [&is_log](const std::string& scale) { is_log = scale == "log"; }, help)
      ->type_name("SCALE")
      ->check(CLI::IsMember({"linear", "log"}));
}

std::vector<CLI::Option*> AddPlotOptions(CLI::App& command, PlotOptions& options) {
  return {
      AddText(command, "--title", options.title, "TEXT", "A title above the plot"),
      AddText(command, "--xlabel", options.x_label, "TEXT", "The label of the plot's x axis"),
      AddText(command, "--ylabel", options.y_label, "TEXT", "The label of the plot's y axis"),
      AddScale(command, "--xscale", options.log_x, "The scale of the x axis (default: log)"),
      AddScale(
          command, "--yscale", options.log_y,
          "The scale of the y axis (default: log, but linear for efficiency and weak scaling)")};
}

CLI::App* AddScaling(CLI::App& app, ScalingOptions& options) {
  CLI::App* command =
      app.add_subcommand("scaling", "Show strong or weak scaling, and where efficiency is lost");
  ScalingStudy& study = options.study;
  command
      ->add_option("DIR", options.places,
                   "Log directories, and jax-hpc-profiler's CSV files (default: $LIBPROF_DIR or "
                   "libprof-out)")
      ->type_name("");
  AddWhere(*command, options.where);
  command->add_option("--against", study.against, "What varies along the x axis (default: ranks)")
      ->type_name("AXIS")
      ->check(CLI::IsMember({"ranks", "nodes", "gpus", "size"}));
  CLI::Option* weak =
      command->add_flag("--weak", study.weak,
                        "Weak scaling: the problem grows with the number of ranks, nodes or GPUs");
  command->add_flag("--strong")
      ->description("Strong scaling: the problem keeps its size (the default)")
      ->excludes(weak);
  AddMetric(*command, study.metric, {"speedup", "efficiency"});
  AddText(*command, "--size-tag", study.size_tag, "KEY",
          "The tag that holds the problem's size (default: size)");
  AddEach(
      *command, "--series", study.series, "KEY",
      "Draw a curve for each value of this tag (default: for each tag in which the runs differ)");
  command->add_flag("--all-decompositions", study.all_decompositions,
                    "Show every process grid (the tag `decomposition`), and not only the fastest");
  CLI::Option* json = command->add_flag("--json", options.json, "Print JSON, in seconds and bytes");
  command->add_option("--plot", options.plot, "Also draw the curves, as SVG")
      ->type_name("FILE")
      ->check(RequireSvg);
  AddText(*command, "--html", options.html, "FILE",
          "Also write a page with the plot and the tables");
  const std::vector<CLI::Option*> of_plot = AddPlotOptions(*command, options.drawing);
  AddText(*command, "--csv", options.csv, "[FILE]",
          "Write the table as CSV, to FILE or else to standard output")
      ->expected(0, 1)
      ->default_str("-");
  AddText(*command, "--jhp-csv", options.jhp_csv, "FILE",
          "Also write the runs as a CSV file for jax-hpc-profiler");
  command->callback([&options, json, of_plot] {
    const ScalingStudy& chosen = options.study;
    CheckRegion(chosen.metric);
    for (const CLI::Option* option : of_plot) {
      if (option->count() != 0 && options.plot.empty() && options.html.empty())
        throw CLI::ValidationError(option->get_name(),
                                   "nothing is drawn; add --plot FILE or --html FILE");
    }
    if (chosen.IsOfSize() && (chosen.weak || chosen.metric.name == "speedup"))
      throw CLI::ValidationError("--against size",
                                 "--weak and speed-ups need a growing number of workers");
    if (json->count() + (options.csv == "-" ? 1 : 0) + (options.jhp_csv == "-" ? 1 : 0) > 1)
      throw CLI::ValidationError(
          "only one of --json, --csv and --jhp-csv can print; give the CSV a file");
  });
  command->footer(
      "Examples:\n  prof scaling --plot strong.svg\n  prof scaling --weak --against gpus --metric "
      "efficiency --html weak.html\n"
      "  prof scaling libprof-out old.csv --region fft --series backend");
  return command;
}

}  // namespace

std::vector<Command> AddHistoryCommands(CLI::App& app) {
  return {MakeCommand(app, AddRuns, RunsCommand), MakeCommand(app, AddCompare, CompareCommand),
          MakeCommand(app, AddScaling, ScalingCommand)};
}

}  // namespace libprof
