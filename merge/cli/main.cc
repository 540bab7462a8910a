#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/programs.h"
#include "merge/cli/arguments.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/cli/manual.h"
#include "merge/doctor/child.h"

namespace libprof {
namespace {

CLI::App* AddDoctor(CLI::App& app, DoctorOptions& options) {
  CLI::App* command = app.add_subcommand("doctor", "Show what this machine can trace, and why not");
  command->add_flag("--gpu", options.gpu,
                    "Also run a self-test on the GPU: profile known kernels, copies and NCCL "
                    "calls, and check the trace");
  command->footer("Example, on a compute node:\n  prof doctor --gpu");
  return command;
}

void AddReadOptions(CLI::App& command) {
  ReadOptions& options = CommandReadOptions();
  command
      .add_option("--jobs", options.jobs,
                  "How many threads read the run (default: the cores that prof may use)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  command.add_flag_callback(
      "--no-cache", [&options] { options.uses_cache = false; },
      "Analyse the traces again, without reading or writing cached results");
}

// Each prints, and ends the parsing.
void AddOwnOptions(CLI::App& app) {
  const auto print = [](const std::string& text) {
    PrintResult(text);
    throw CLI::Success();
  };
  app.set_version_flag("--version", "prof " LIBPROF_VERSION);
  app.add_flag_callback(
      "--library",
      [print] {
        const std::string library = FindLibrary();
        if (library.find_first_of(" :;") != std::string::npos)
          PrintWarnings(
              {"LD_PRELOAD cannot hold this path, for its space, ':' or ';'.\n`prof run` copes "
               "with a space. Otherwise move libprof to another folder."});
        print(library + "\n");
      },
      "Print the path of libprof.so, for LD_PRELOAD");
  app.add_option_function<std::string>(
         "--completion",
         [&app, print](const std::string& shell) {
           print(shell == "bash" ? BashCompletion(app) : ZshCompletion(app));
         },
         "Print a shell's completion script")
      ->type_name("SHELL")
      ->check(CLI::IsMember({"bash", "zsh"}));
  app.add_flag_callback("--man-page", [&app, print] { print(ManPage(app)); })->group("");
}

int Main(std::vector<std::string> words) {
  if (!words.empty() && words[0] == doctor::kChildCommand) return doctor::RunAsChild(words);
  CLI::App app("A profiler for MPI and CUDA programs that need not be rebuilt.", "prof");
  AddOwnOptions(app);
  app.require_subcommand(0, 1);
  app.footer(
      "Example:\n  prof run -- mpirun -n 4 ./app\n  prof report\n  prof view\n\n"
      "`prof COMMAND --help` lists a command's options.");
  std::vector<Command> commands{AddRunCommand(app, words)};
  std::ranges::move(AddReadCommands(app), std::back_inserter(commands));
  std::ranges::move(AddHistoryCommands(app), std::back_inserter(commands));
  for (const Command& command : std::span(commands).subspan(1)) AddReadOptions(*command.parser);
  commands.push_back(MakeCommand(app, AddDoctor, DoctorCommand));

  const std::string first = words.empty() ? "" : words[0];
  try {
    std::ranges::reverse(words);  // As the parser takes them.
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    if (app.get_subcommands().empty() && !first.empty() && !first.starts_with('-')) {
      PrintMessage(fmt::format(
          "{0} is not a command of prof.\nTo profile it, type `prof run -- {0} ...`. `prof --help` "
          "lists the commands.",
          ShellWord(first)));
      return kExitUsage;
    }
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    PrintMessage(fmt::format("{}\nSee `prof {}--help`.", error.what(), command));
    return kExitUsage;
  }

  for (const Command& command : commands) {
    if (!*command.parser) continue;
    const int status = command.run();
    WipeProgress();
    return status;
  }
  std::fputs(app.help().c_str(), stderr);
  return kExitUsage;
}

}  // namespace
}  // namespace libprof

int main(int argc, char** argv) {
  try {
    return libprof::Main({argv + 1, argv + argc});
  } catch (const libprof::Processes::WorkerExit&) {
    return 0;
  } catch (const std::filesystem::filesystem_error& error) {
    libprof::PrintMessage("cannot use " + libprof::Show(error.path1()) + ": " +
                          error.code().message());
  } catch (const std::exception& error) {
    libprof::PrintMessage(error.what());
  }
  return libprof::kExitFailed;
}
