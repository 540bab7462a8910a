// deny CALL[,CALL] COMMAND...: runs the command as a container would that forbids those calls.
// It also loses root's right to sample the kernel, so `deny nothing` is how most users run.
// deny probe: fails if this host itself denies perf events.
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int Deny(const char* list, const char* name, unsigned number) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  return strstr(list, name) ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) : 0;
}

int main(int argc, char** argv) {
  const struct perf_event_attr clock = {
      .type = PERF_TYPE_SOFTWARE, .size = sizeof clock, .exclude_kernel = 1, .exclude_hv = 1};
  if (argc == 2) return syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0) < 0;
  prctl(PR_CAPBSET_DROP, CAP_PERFMON, 0, 0, 0);
  prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0);
  if (argc < 3 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      Deny(argv[1], "perf_event_open", SYS_perf_event_open) != 0 ||
      Deny(argv[1], "close_range", SYS_close_range) != 0 ||
      Deny(argv[1], "unshare", SYS_unshare) != 0)
    return 99;
  execvp(argv[2], argv + 2);
  return 99;
}
