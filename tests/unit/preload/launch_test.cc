#include <gmock/gmock.h>

#include "collector/host.h"
#include "preload/launch/hydra.h"
#include "preload/launch/mvapich.h"
#include "preload/launch/slurm.h"

namespace libprof::launch {
namespace {

Variables Ours() { return {{"LD_PRELOAD", "ours.so", "ours.so"}, {"SETTING", "1"}}; }

// Returns what was printed.
std::string Expect(void (*forward)(Words&, const Variables&), std::string_view given,
                   std::string_view expected, const Variables& variables = Ours()) {
  Words words = Split(given, " ");
  testing::internal::CaptureStderr();
  forward(words, variables);
  std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_EQ(words, Split(expected, " "));
  return printed;
}

TEST(Forwarding, HydraExtendsEveryFormOfTheUsersPreload) {
  for (const auto& [given, extended] :
       {std::pair("-env LD_PRELOAD a.so", "-env LD_PRELOAD ours.so:a.so"),
        {"-genv LD_PRELOAD=a.so", "-genv LD_PRELOAD=ours.so:a.so"},
        {"-genv=LD_PRELOAD=a.so", "-genv=LD_PRELOAD=ours.so:a.so"},
        {"--genv=LD_PRELOAD a.so:ours.so", "--genv=LD_PRELOAD ours.so:a.so"},
        {"-genv SETTING 2", "-genv SETTING 2"}}) {
    const auto line = [](const std::string& option) {
      return std::string("mpiexec -map-by node -l -new -n 2 ")
          .append(option)
          .append(" app : ")
          .append(option)
          .append(" app -env LD_PRELOAD its.so");
    };
    EXPECT_EQ(Expect(ForwardByHydra, line(given), line(extended)), "");
  }
  Expect(ForwardByHydra, "mpiexec -n 2 -genv", "mpiexec -n 2 -genv");
}

TEST(Forwarding, HydraPassesOursWhereTheEnvironmentMayBeRestricted) {
  for (const std::string rest : {"-genvnone app", "-genvlist=A app", "-configfile apps"})
    Expect(ForwardByHydra, "mpiexec " + rest,
           "mpiexec -genv SETTING 1 -genv LD_PRELOAD ours.so " + rest);
}

TEST(Forwarding, HydraLeavesWhatMayBeTheProgramsAndSaysSo) {
  constexpr std::string_view kLine = "mpiexec -new word -genv LD_PRELOAD a.so app";
  EXPECT_THAT(Expect(ForwardByHydra, kLine, kLine), testing::HasSubstr("after -new, which is not"));
}

TEST(Forwarding, MvapichPutsOursBeforeTheProgram) {
  Expect(ForwardByMvapich, "mpirun_rsh -np 2 -hostfile hosts app A=1 b c",
         "mpirun_rsh -np 2 -hostfile hosts SETTING=1 LD_PRELOAD=ours.so app A=1 b c");
  Expect(ForwardByMvapich, "mpirun_rsh -ssh -np 2 n1 n2 LD_PRELOAD=a.so SETTING=2 app",
         "mpirun_rsh -ssh -np 2 n1 n2 LD_PRELOAD=ours.so:a.so SETTING=2 app");
  Expect(ForwardByMvapich, "mpirun_rsh -np 2 app b",
         "mpirun_rsh -np 2 SETTING=1 LD_PRELOAD=ours.so app b");
}

TEST(Forwarding, MvapichLeavesWhatItCannotPassAndSaysSo) {
  for (const std::string_view line : {"mpirun_rsh -config apps", "mpirun_rsh -new -np 1 n1 app"})
    EXPECT_THAT(Expect(ForwardByMvapich, line, line), testing::HasSubstr("-export"));
  constexpr std::string_view kLine = "mpirun_rsh -np 1 n1 app";
  EXPECT_THAT(Expect(ForwardByMvapich, kLine, kLine, {{"SETTING", "a; b"}}),
              testing::HasSubstr("the value of SETTING"));
}

TEST(Forwarding, SlurmKeepsTheUsersListAsItWasTyped) {
  EXPECT_EQ(ExtendedExport("none", Ours()), "LD_PRELOAD,SETTING");
  EXPECT_EQ(ExtendedExport(R"("CUTS=1,,ALL",SETTING=2)", Ours()),
            R"("CUTS=1,,ALL",SETTING=2,LD_PRELOAD)");
  EXPECT_EQ(ExtendedExport("LD_PRELOAD=a.so,SETTING", Ours()),
            "LD_PRELOAD=a.so,SETTING,LD_PRELOAD=ours.so:a.so");
}

TEST(Forwarding, SlurmsAllLetsOnlyTheUsersOwnEnvironmentWin) {
  const Variables variables{{"TEST_OURS", "1", "", true}, {"TEST_USERS", "1"}};
  for (const Variable& variable : variables) setenv(variable.name.c_str(), "1", 1);
  const std::string list = "ALL,TEST_OURS=2,TEST_USERS=2";
  EXPECT_EQ(ExtendedExport(list, variables), list);
  EXPECT_EQ(Environment("TEST_OURS"), "2");
  EXPECT_EQ(Environment("TEST_USERS"), "1");
}

}  // namespace
}  // namespace libprof::launch
