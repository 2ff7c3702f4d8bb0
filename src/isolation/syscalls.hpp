// The system call policy, as data. A call in no row fails with ENOSYS, as on an older kernel, so
// programs fall back; that covers clone3, whose flags a filter cannot see, and io_uring, whose
// operations bypass filters. A name that this architecture lacks is skipped.
#pragma once

#include <array>
#include <string_view>

namespace sbx::isolation {

struct SyscallGroup {
  std::string_view reason;
  std::string_view names;
};

inline constexpr std::array kAllowed{
    SyscallGroup{"descriptors that it holds",
                 "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek "
                 "close close_range dup dup2 dup3 fcntl flock pipe pipe2 tee "
                 "copy_file_range fsync fdatasync sync_file_range fadvise64 readahead ftruncate "
                 "fallocate sync syncfs ioctl"},
    SyscallGroup{
        "paths, which the mount namespace and Landlock confine",
        "open openat openat2 creat access faccessat faccessat2 stat lstat fstat newfstatat "
        "statx statfs fstatfs getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir "
        "rename renameat renameat2 link linkat unlink unlinkat symlink symlinkat readlink "
        "readlinkat mknod mknodat truncate chmod fchmod fchmodat chown fchown lchown "
        "fchownat umask utime utimes futimesat utimensat getxattr lgetxattr fgetxattr "
        "listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr removexattr "
        "lremovexattr fremovexattr"},
    SyscallGroup{"waiting for events",
                 "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait "
                 "epoll_pwait epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create "
                 "timerfd_settime timerfd_gettime inotify_init inotify_init1 inotify_add_watch "
                 "inotify_rm_watch"},
    SyscallGroup{"its own memory",
                 "brk mmap munmap mremap mprotect msync madvise mincore mlock mlock2 munlock "
                 "mlockall munlockall memfd_create membarrier pkey_alloc pkey_free pkey_mprotect "
                 "get_mempolicy set_mempolicy mbind map_shadow_stack"},
    SyscallGroup{"its own processes and threads",
                 "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid "
                 "getpgid getpgrp setpgid getsid setsid set_tid_address set_robust_list rseq futex "
                 "futex_waitv arch_prctl prctl getrusage times getrlimit setrlimit prlimit64 "
                 "restart_syscall pidfd_open"},
    SyscallGroup{"scheduling, which no capability lets it raise",
                 "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
                 "sched_getscheduler sched_setscheduler sched_getattr sched_setattr "
                 "sched_get_priority_max sched_get_priority_min sched_rr_get_interval getpriority "
                 "setpriority ioprio_get ioprio_set getcpu"},
    SyscallGroup{"identity, which the user namespace confines",
                 "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid "
                 "setreuid setregid setresuid setresgid setfsuid setfsgid setgroups capget capset"},
    SyscallGroup{"signals, which the pid namespace confines",
                 "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn "
                 "rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo "
                 "sigaltstack pause"},
    SyscallGroup{"reading the time, and timers",
                 "time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm "
                 "getitimer setitimer timer_create timer_settime timer_gettime timer_getoverrun "
                 "timer_delete"},
    SyscallGroup{"sockets, which the network namespace confines",
                 "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt "
                 "setsockopt sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg"},
    SyscallGroup{"System V and POSIX IPC, which the IPC namespace confines",
                 "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv "
                 "msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr"},
    SyscallGroup{"facts about the machine", "uname sysinfo getrandom"},
    SyscallGroup{"confining itself further",
                 "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self"},
};

// EPERM, unless the pool's `syscalls` is "debug".
inline constexpr SyscallGroup kDebugging{"reads and drives other processes",
                                         "ptrace process_vm_readv process_vm_writev kcmp"};

// EPERM. The helper makes these calls while it builds a sandbox, so it is only that sandbox's own
// filter that refuses them.
inline constexpr std::array kBuilding{
    SyscallGroup{"would change what the root shows",
                 "mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount "
                 "fspick mount_setattr"},
    SyscallGroup{"a new user namespace gives capabilities over much of the kernel",
                 "unshare setns"},
    SyscallGroup{"names the machine", "sethostname setdomainname"},
};

// EPERM, for the helper too.
inline constexpr std::array kDenied{
    SyscallGroup{"keyrings are not namespaced", "add_key request_key keyctl"},
    SyscallGroup{"runs code in the kernel, or watches it",
                 "bpf perf_event_open init_module finit_module delete_module kexec_load "
                 "kexec_file_load syslog fanotify_init"},
    SyscallGroup{"stalls the kernel at a chosen moment, which makes races easy to win",
                 "userfaultfd"},
    SyscallGroup{"opens files without a path", "open_by_handle_at"},
    SyscallGroup{"takes another process's descriptors or memory", "pidfd_getfd process_madvise"},
    SyscallGroup{"administers the machine",
                 "reboot swapon swapoff acct quotactl settimeofday clock_settime clock_adjtime "
                 "adjtimex iopl ioperm vhangup"},
};

}  // namespace sbx::isolation
