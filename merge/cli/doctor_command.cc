// `prof doctor`.

#include <algorithm>

#include "merge/base/error.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/doctor/inventory.h"
#include "merge/doctor/self_test.h"
#include "merge/report/text_table.h"

namespace libprof {
namespace {

std::string Render(const std::vector<doctor::Finding>& findings) {
  constexpr std::array kStates{"ok", "missing", "FAILED", "skipped"};
  TextTable table("<<<", {"", "state", ""});
  for (const doctor::Finding& finding : findings) {
    for (size_t at = 0; at == 0 || at < finding.text.size();) {
      const std::string line = finding.text.substr(at, finding.text.find('\n', at) - at);
      const char* state = kStates.at(static_cast<size_t>(finding.state));
      table.AddRow({at == 0 ? finding.subject : "", at == 0 ? state : "", line});
      at += line.size() + 1;
    }
  }
  const std::string text = table.Render();
  return text.substr(text.find('\n') + 1);
}

}  // namespace

int DoctorCommand(const DoctorOptions& options) {
  const doctor::Inventory inventory = doctor::TakeInventory();
  PrintResult("This machine\n" + Render(inventory.findings));
  if (!options.gpu) return 0;
  if (!inventory.has_gpu) {
    throw Error(
        "the self-test needs a GPU, and there is no usable one here.\nRun it on a GPU node.");
  }
  const std::vector<doctor::Finding> findings = doctor::RunSelfTest();
  PrintResult("\nGPU self-test\n" + Render(findings));
  const bool failed =
      std::ranges::count(findings, doctor::Finding::State::kFailed, &doctor::Finding::state) != 0;
  return failed ? kExitFound : 0;
}

}  // namespace libprof
