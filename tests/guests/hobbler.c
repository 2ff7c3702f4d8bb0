/* host_hobbler FAULT PROGRAM...: runs a program as if on a worse host. FAULT is "masked-proc", or
 * NUMBER:ERRNO for a system call that is to fail. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

static int map_self(const char* file, unsigned id) {
  return dprintf(open(file, O_WRONLY | O_CLOEXEC), "%u %u 1", id, id);
}

/* As container engines do, in a mount namespace of its own. */
static int mask_proc(void) {
  const unsigned uid = geteuid();
  const unsigned gid = getegid();
  if (unshare(CLONE_NEWNS | (uid == 0 ? 0 : CLONE_NEWUSER)) != 0) return -1;
  if (uid != 0 &&
      (dprintf(open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC), "deny") < 0 ||
       map_self("/proc/self/uid_map", uid) < 0 || map_self("/proc/self/gid_map", gid) < 0)) {
    return -1;
  }
  if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0) return -1;
  return mount("/dev/null", "/proc/cmdline", NULL, MS_BIND, NULL);
}

static int hide_call(const char* fault) {
  char* rest = NULL;
  const unsigned call = (unsigned)strtoul(fault, &rest, 10);
  const unsigned error = (unsigned)strtoul(rest + 1, NULL, 10);
  struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
}

int main(int argc, char** argv) {
  if (argc > 2 && (strcmp(argv[1], "masked-proc") == 0 ? mask_proc() : hide_call(argv[1])) == 0)
    execv(argv[2], argv + 2);
  perror("host_hobbler");
  return 255;
}
