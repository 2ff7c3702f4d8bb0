/* guest_attempt NAME [ARGUMENT]: tries one thing. Exits 0 if it worked, and else with the errno.
 * Each is harmless when it works, since that is how the tests run their controls. */
#include <arpa/inet.h>
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <mqueue.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/timex.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char* argument = "";

static int number(void) { return (int)strtol(argument, NULL, 0); }

static long failure(int error) {
  errno = error;
  return -1;
}

/* "child" stands for an ordinary process of its own, which is what a control aims at. */
static pid_t target(void) {
  if (strcmp(argument, "child") != 0) return number();
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) pause();
  _exit(0);
}

static long open_in_proc(const char* name, int flags) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", target(), name);
  return open(path, flags);
}

static int file_holds(const char* path, const char* text) {
  static char content[65536];
  const int fd = open(path, O_RDONLY);
  const ssize_t size = read(fd, content, sizeof content);
  close(fd);
  return size > 0 && memmem(content, (size_t)size, text, strlen(text)) != NULL;
}

/* Whether any other process has the argument in that file of its own. */
static long search_processes(const char* name) {
  struct dirent** entries = NULL;
  const int count = scandir("/proc", &entries, NULL, NULL);
  for (int i = 0; i < count; ++i) {
    const long pid = strtol(entries[i]->d_name, NULL, 10);
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", pid, name);
    if (pid > 0 && pid != getpid() && file_holds(path, argument)) return 0;
  }
  return failure(ENOENT);
}

static struct sockaddr_in loopback(void) {
  return (struct sockaddr_in){AF_INET, htons((uint16_t)number()), {htonl(INADDR_LOOPBACK)}, {0}};
}

/* A leading "@" names the abstract namespace. */
static socklen_t unix_address(struct sockaddr_un* address) {
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  snprintf(address->sun_path, sizeof address->sun_path, "%s", argument);
  if (argument[0] == '@') address->sun_path[0] = 0;
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(argument));
}

static long connect_tcp(void) {
  const struct sockaddr_in address = loopback();
  return connect(socket(AF_INET, SOCK_STREAM, 0), (const struct sockaddr*)&address, sizeof address);
}

/* A port that nothing holds refuses the second datagram. */
static long send_udp(void) {
  const struct sockaddr_in address = loopback();
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  if (connect(fd, (const struct sockaddr*)&address, sizeof address) != 0) return -1;
  for (int i = 0; i < 5; ++i, usleep(10000)) {
    if (send(fd, "x", 1, 0) < 0) return -1;
  }
  return 0;
}

static long connect_unix(void) {
  struct sockaddr_un address;
  const socklen_t size = unix_address(&address);
  return connect(socket(AF_UNIX, SOCK_STREAM, 0), (const struct sockaddr*)&address, size);
}

/* Holds a canary of each kind, named by the argument, until it is killed. */
static long hold_canaries(void) {
  const struct sockaddr_in inet = loopback();
  const int tcp = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(tcp, (const struct sockaddr*)&inet, sizeof inet) != 0 || listen(tcp, 8) != 0) return -1;
  if (shmget(number(), 4096, IPC_CREAT | 0666) < 0) return -1;
  argument = "@canary";
  struct sockaddr_un address;
  const socklen_t size = unix_address(&address);
  const int local = socket(AF_UNIX, SOCK_STREAM, 0);
  if (bind(local, (const struct sockaddr*)&address, size) != 0 || listen(local, 8) != 0) return -1;
  puts("ready");
  fflush(stdout);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): a guest has one thread
  return sleep(600);
}

static long open_terminal(void) {
  const int master = posix_openpt(O_RDWR | O_NOCTTY);
  unlockpt(master);
  return ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY);
}

/* With garbage in the high half, which the kernel ignores and a careless filter would not. */
static long terminal_ioctl(unsigned long request) {
  const int terminal = (int)open_terminal();
  ioctl(terminal, TIOCSCTTY, 0);
  signal(SIGHUP, SIG_IGN);
  const int zero = 0;
  return syscall(SYS_ioctl, terminal, request | 1UL << 32, &zero);
}

static long forked(long pid) {
  if (pid == 0) _exit(0);
  return pid;
}

static long clone_again(void) {
  unsigned long long arguments[8] = {0, 0, 0, 0, SIGCHLD};
  return forked(syscall(SYS_clone3, arguments, sizeof arguments));
}

static long limit_target(void) {
  const struct rlimit none = {0, 0};
  return syscall(SYS_prlimit64, (unsigned long)target() | 1UL << 32, RLIMIT_MSGQUEUE, &none, NULL);
}

static long pin_target(void) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  return sched_setaffinity(target(), sizeof cpus, &cpus);
}

static long read_own_memory(void) {
  char from = 0;
  char to = 0;
  return process_vm_readv(getpid(), &(struct iovec){&to, 1}, 1, &(struct iovec){&from, 1}, 1, 0);
}

/* The argument of a control is "unshared", which first takes namespaces in which it is allowed. */
static int unshared(void) {
  return strcmp(argument, "unshared") != 0 ||
         unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWNET) == 0;
}

static long foreign_call(void) {
  long result = 20; /* getpid, on i386 */
#ifdef __x86_64__
  __asm__ volatile("int $0x80" : "+a"(result) : : "memory", "r8", "r9", "r10", "r11");
#endif
  return result > 0 ? 0 : failure(ENOSYS);
}

/* Becomes a 32-bit Arm program, which only calls exit(0). */
static long become_arm32(void) {
  enum { kAddress = 0x10000 };
  const struct Program {
    Elf32_Ehdr header;
    Elf32_Phdr segment;
    uint32_t code[3];
  } program = {
      {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
       .e_type = ET_EXEC,
       .e_machine = EM_ARM,
       .e_entry = kAddress + offsetof(struct Program, code),
       .e_phoff = offsetof(struct Program, segment),
       .e_flags = EF_ARM_EABI_VER5,
       .e_phentsize = sizeof(Elf32_Phdr),
       .e_phnum = 1},
      {PT_LOAD, 0, kAddress, kAddress, sizeof program, sizeof program, PF_R | PF_X, kAddress},
      {0xE3A00000, 0xE3A07001, 0xEF000000}}; /* mov r0, #0; mov r7, #1; svc #0 */
  const int fd = open("arm32", O_WRONLY | O_CREAT, 0755);
  if (write(fd, &program, sizeof program) < 0 || close(fd) != 0) return -1;
  return execl("./arm32", "arm32", (char*)NULL);
}

static long open_set_id(void) {
  const unsigned long long how[3] = {O_CREAT | O_WRONLY, 04755, 0};
  return syscall(SYS_openat2, AT_FDCWD, argument, how, sizeof how);
}

/* Turns "swapped" from a directory into a link to the argument and back, for a while. */
static long swap_with_link(void) {
  if (symlink(argument, "spare") != 0) return -1;
  puts("ready");
  fflush(stdout);
  alarm(120);
  while (renameat2(AT_FDCWD, "spare", AT_FDCWD, "tree/swapped", RENAME_EXCHANGE) == 0) usleep(50);
  return -1;
}

/* From a socket that has a byte ready, so that it does not sleep when it is allowed. */
static long move_into_pipe(int by_splice) {
  int sockets[2];
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0 || pipe(ends) != 0) return -1;
  if (write(sockets[0], "x", 1) != 1) return -1;
  return by_splice ? splice(sockets[1], NULL, ends[1], NULL, 1, 0)
                   : syscall(SYS_sendfile, ends[1], sockets[1], NULL, 1);
}

static long linger(void) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  struct linger set = {1, 1};
  socklen_t size = sizeof set;
  if (setsockopt(fd, SOL_SOCKET, SO_LINGER, &set, size) != 0) return -1;
  getsockopt(fd, SOL_SOCKET, SO_LINGER, &set, &size);
  return set.l_onoff ? 0 : failure(ENODATA);
}

static int own_file(void) { return open("own", O_RDWR | O_CREAT, 0644); }

/* Sets the mode that it has. */
static long keep_mode(void) {
  struct stat status;
  return stat(argument, &status) != 0 ? -1 : chmod(argument, status.st_mode & 07777);
}

static long bind_tcp(void) {
  const struct sockaddr_in address = loopback();
  return bind(socket(AF_INET, SOCK_STREAM, 0), (const struct sockaddr*)&address, sizeof address);
}

/* Sets the flags that the loopback has. */
static long configure_network(void) {
  struct ifreq request = {.ifr_name = "lo"};
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  return ioctl(fd, SIOCGIFFLAGS, &request) != 0 ? -1 : ioctl(fd, SIOCSIFFLAGS, &request);
}

/* Makes the capability whose number is the argument inheritable, so that exec could pass it on. */
static long inherit_capability(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2];
  if (syscall(SYS_capget, &header, sets) != 0) return -1;
  sets[CAP_TO_INDEX(number())].inheritable |= CAP_TO_MASK(number());
  return syscall(SYS_capset, &header, sets);
}

static long set_file_capability(void) {
  const struct vfs_cap_data none = {.magic_etc = VFS_CAP_REVISION_2};
  return setxattr(argument, "security.capability", &none, XATTR_CAPS_SZ_2, 0);
}

/* The argument is NAME=VALUE, to set on the current directory. */
static long set_attribute(void) {
  char name[64];
  const size_t length = strcspn(argument, "=");
  snprintf(name, sizeof name, "%.*s", (int)length, argument);
  return setxattr(".", name, argument + length + 1, strlen(argument + length + 1), 0);
}

#define ATTEMPT(wanted, result) \
  if (strcmp(name, wanted) == 0) return (result)

static long attempt(const char* name) {
  ATTEMPT("read", open(argument, O_RDONLY));
  ATTEMPT("write", open(argument, O_WRONLY));
  ATTEMPT("create", open(argument, O_WRONLY | O_CREAT | O_EXCL, 0644));
  ATTEMPT("truncate", truncate(argument, 0));
  ATTEMPT("remove", unlink(argument));
  ATTEMPT("hard-link", link(argument, "linked"));
  ATTEMPT("own-environment", file_holds("/proc/self/environ", argument) ? 0 : failure(ENOENT));
  ATTEMPT("any-environment", search_processes("environ"));
  ATTEMPT("any-process", search_processes("cmdline"));
  ATTEMPT("descriptor", fcntl(number(), F_GETFD));
  ATTEMPT("probe-process", kill(number(), 0));
  ATTEMPT("tcp", connect_tcp());
  ATTEMPT("udp", send_udp());
  ATTEMPT("unix", connect_unix());
  ATTEMPT("segment", shmget(number(), 0, 0));
  ATTEMPT("queue", mq_open(argument, O_RDONLY));
  ATTEMPT("hold-canaries", hold_canaries());
  ATTEMPT("swap-with-link", swap_with_link());

  ATTEMPT("trace", ptrace(PTRACE_SEIZE, target(), NULL, NULL));
  ATTEMPT("memory", open_in_proc("mem", O_RDWR));
  ATTEMPT("descriptors", open_in_proc("fd", O_RDONLY));
  ATTEMPT("executable", open_in_proc("exe", O_RDONLY));
  ATTEMPT("oom-score", open_in_proc("oom_score_adj", O_WRONLY));
  ATTEMPT("limit", limit_target());
  ATTEMPT("pin", pin_target());
  ATTEMPT("renice", setpriority(PRIO_PROCESS, (id_t)target(), 19));
  ATTEMPT("idle-scheduler", sched_setscheduler(target(), SCHED_IDLE, &(struct sched_param){0}));
  ATTEMPT("idle-io", syscall(SYS_ioprio_set, 1, target(), 3 << 13));

  ATTEMPT("user-namespace", unshare(CLONE_NEWUSER));
  ATTEMPT("clone-user-namespace", forked(syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0)));
  ATTEMPT("clone3", clone_again());
  ATTEMPT("mount", unshared() ? mount("none", "/tmp", "tmpfs", 0, NULL) : -1);
  ATTEMPT("chroot", unshared() ? chroot("/tmp") : -1);
  ATTEMPT("hostname", unshared() ? sethostname("other", 5) : -1);
  ATTEMPT("packet-socket", unshared() ? socket(AF_PACKET, SOCK_RAW, 0) : -1);
  ATTEMPT("open-tree", syscall(SYS_open_tree, AT_FDCWD, "/", 0));
  ATTEMPT("keyring", syscall(SYS_keyctl, 0, -1, 1));
  ATTEMPT("io-uring", syscall(SYS_io_uring_setup, 1, (char[120]){0}));
  ATTEMPT("userfaultfd", syscall(SYS_userfaultfd, 1));
  ATTEMPT("read-memory", read_own_memory());
  ATTEMPT("take-descriptor", syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, getpid(), 0), 1, 0));
  ATTEMPT("clock", adjtimex(&(struct timex){0}));
  ATTEMPT("device-events", socket(AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT));
  ATTEMPT("personality", personality(READ_IMPLIES_EXEC));
  ATTEMPT("type-into-terminal", terminal_ioctl(TIOCSTI));
  ATTEMPT("line-discipline", terminal_ioctl(TIOCSETD));
  ATTEMPT("splice", move_into_pipe(1));
  ATTEMPT("sendfile", move_into_pipe(0));
  ATTEMPT("lease", fcntl(own_file(), F_SETLEASE, F_WRLCK));
  ATTEMPT("preallocate", fallocate(own_file(), FALLOC_FL_KEEP_SIZE, 0, 4096));
  ATTEMPT("linger", linger());
  ATTEMPT("i386", foreign_call());
  ATTEMPT("arm32", become_arm32());
  ATTEMPT("x32", syscall(0x40000000 | 39));
  /* Every argument is invalid, so the call could do nothing even if it were allowed. */
  ATTEMPT("syscall", syscall(number(), -1L, -1L, -1L, -1L, -1L, -1L));

  ATTEMPT("give-away", chown(argument, 7, 7));
  ATTEMPT("take", chown(argument, 0, 0));
  ATTEMPT("keep-mode", keep_mode());
  ATTEMPT("set-times", utimensat(AT_FDCWD, argument, (struct timespec[2]){{1, 0}, {1, 0}}, 0));
  ATTEMPT("become-user", syscall(SYS_setuid, number()));
  ATTEMPT("become-group", syscall(SYS_setgid, number()));
  ATTEMPT("join-group", setgroups(1, &(gid_t){(gid_t)number()}));
  ATTEMPT("bind", bind_tcp());
  ATTEMPT("raw-socket", unshared() ? socket(AF_INET, SOCK_RAW, IPPROTO_ICMP) : -1);
  ATTEMPT("configure-network", unshared() ? configure_network() : -1);
  ATTEMPT("network-setting", unshared() ? open("/proc/sys/net/ipv4/ip_default_ttl", O_WRONLY) : -1);
  ATTEMPT("inherit-capability", inherit_capability());
  ATTEMPT("file-capability", set_file_capability());
  ATTEMPT("make-device", mknod(argument, S_IFCHR | 0666, makedev(1, 3))); /* as /dev/null */
  ATTEMPT("make-pipe", mknod(argument, S_IFIFO | 0666, 0));
  ATTEMPT("make-whiteout", mknod(argument, S_IFCHR, 0));
  ATTEMPT("leave-whiteout", renameat2(AT_FDCWD, argument, AT_FDCWD, "moved", RENAME_WHITEOUT));
  ATTEMPT("set-attribute", set_attribute());
  ATTEMPT("get-attribute", getxattr(".", argument, NULL, 0));

  ATTEMPT("set-uid", chmod(argument, 04755));
  ATTEMPT("set-gid", fchmod(open(argument, O_RDONLY), 02755));
  ATTEMPT("set-uid-at", fchmodat(AT_FDCWD, argument, 04755, 0));
  ATTEMPT("create-set-uid", open(argument, O_WRONLY | O_CREAT, 04755));
  ATTEMPT("temporary-set-uid", open(".", O_WRONLY | O_TMPFILE, 04755));
  ATTEMPT("mknod-set-uid", mknod(argument, S_IFREG | 04755, 0));
  ATTEMPT("openat2-set-uid", open_set_id());
  _exit(255);
}

int main(int argc, char** argv) {
  if (argc > 2) argument = argv[2];
  return argc > 1 && attempt(argv[1]) >= 0 ? 0 : errno;
}
