#include <gmock/gmock.h>

#include "preload/launch/hydra.h"
#include "preload/launch/open_mpi.h"
#include "preload/launch/slurm.h"

namespace libprof::launch {
namespace {

// Also requires that a second time changes nothing, or the launcher would start again for ever.
void Expect(void (*forward)(Words&, const Variables&), std::string_view given,
            std::string_view expected) {
  const Variables variables{{"PRELOAD", "ours.so"}, {"SETTING"}};
  Words words = Split(given, " ");
  for (int time = 0; time < 2; ++time) {
    forward(words, variables);
    EXPECT_EQ(words, Split(expected, " "));
  }
}

TEST(Forwarding, OpenMpi) {
  const auto forward = [](Words& words, const Variables& variables) {
    ForwardByOpenMpi(words, variables, {"/nowhere"});
  };
  Expect(
      forward, "mpirun -x PRELOAD=a.so app : -n 2 app -x SETTING",
      "mpirun -x SETTING -x PRELOAD=a.so:ours.so app : -x PRELOAD -x SETTING -n 2 app -x SETTING");
  Expect(forward, "mpirun --verbose /bin/sh -x PRELOAD=a.so",
         "mpirun -x PRELOAD -x SETTING --verbose /bin/sh -x PRELOAD=a.so");
  Expect(forward, "mpirun --mca mca_base_env_list_delimiter + -mca mca_base_env_list A=1;2 app",
         "mpirun --mca mca_base_env_list_delimiter + -mca mca_base_env_list A=1;2+PRELOAD+SETTING "
         "app");
  Expect(forward, "mpirun -x", "mpirun -x PRELOAD -x SETTING -x");
}

TEST(Forwarding, OpenMpi5KeepsTheFirstProgramsValueForAll) {
  const auto forward = [](Words& words, const Variables& variables) {
    ForwardByOpenMpi(words, variables, {"/nowhere", true});
  };
  Expect(forward, "prterun -x PRELOAD=a.so app : app",
         "prterun -x SETTING -x PRELOAD=a.so:ours.so app : -x PRELOAD=a.so:ours.so -x SETTING app");
}

TEST(Forwarding, Hydra) {
  Expect(ForwardByHydra, "mpiexec -n 2 app -genvnone", "mpiexec -n 2 app -genvnone");
  Expect(ForwardByHydra, "mpiexec -env PRELOAD a.so app", "mpiexec -env PRELOAD a.so:ours.so app");
  Expect(ForwardByHydra, "mpiexec -genv PRELOAD=a.so -genvnone app",
         "mpiexec -genv SETTING= -genv PRELOAD=a.so:ours.so -genvnone app");
}

TEST(Forwarding, Slurm) {
  Expect(ForwardBySlurm, "srun --export=all app --export=NONE",
         "srun --export=all app --export=NONE");
  Expect(ForwardBySlurm, "srun -N 2 --export NONE app", "srun -N 2 --export PRELOAD,SETTING app");
  Expect(ForwardBySlurm, "srun --export=ALL,PRELOAD=a.so app",
         "srun --export=ALL,PRELOAD=a.so:ours.so,SETTING app");
}

}  // namespace
}  // namespace libprof::launch
