"""stress-ng's system call stressors that verify their results, each for a few operations."""

import re

from jobs import PASSED, WHOLE, Finished, Job

# Each runs on the host too. So none is here that floods (sockmany, oom-pipe, mmapfork, tmpfs),
# loads a kernel module (af-alg, dccp), or acts on the whole machine (io, key, klog, set, swap).
# The values are the options that keep a stressor small.
STRESSORS = {
    "access": "",
    "affinity": "",
    "aio": "--aio-requests 4",
    "aiol": "--aiol-requests 4",
    "alarm": "",
    "cap": "",
    "chdir": "--chdir-dirs 64",
    "chmod": "",
    "chown": "",
    "clock": "",
    "context": "",
    "copy-file": "--copy-file-bytes 128M",  # the least that it takes; the file is sparse
    "dir": "--dir-dirs 64",
    "dirdeep": "--dirdeep-inodes 100",
    "dnotify": "",
    "dup": "",
    "epoll": "--epoll-sockets 64",
    "eventfd": "",
    "exec": "--exec-max 2",
    "exit-group": "",
    "fallocate": "--fallocate-bytes 1M",
    "fcntl": "",
    "fiemap": "--fiemap-bytes 2M",
    "fifo": "--fifo-readers 2",
    "file-ioctl": "",
    "filename": "",
    "fork": "--fork-max 2",
    "full": "",
    "futex": "",
    "get": "",
    "getdent": "",
    "getrandom": "",
    "handle": "",
    "hdd": "--hdd-bytes 1M",
    "inotify": "",
    "io-uring": "",
    "ioprio": "",
    "itimer": "",
    "kcmp": "",
    "kill": "",
    "landlock": "",
    "lease": "",
    "link": "",
    "locka": "",
    "lockf": "",
    "lockofd": "",
    "memfd": "--memfd-bytes 2M --memfd-fds 8",
    "mincore": "",
    "mknod": "",
    "mmap": "--mmap-bytes 1M",
    "mmapaddr": "",
    "mq": "",
    "mremap": "--mremap-bytes 1M",
    "msg": "",
    "msync": "--msync-bytes 1M",
    "mutex": "",
    "netdev": "",
    "null": "",
    "pagemove": "--pagemove-bytes 1M",
    "personality": "",
    "pidfd": "",
    "pipe": "",
    "poll": "--poll-fds 8",
    "pthread": "--pthread-max 8",
    "ptrace": "",
    "pty": "--pty-max 8",
    "readahead": "--readahead-bytes 1M",
    "remap": "",
    "rename": "",
    "revio": "--revio-bytes 1M",
    "rlimit": "",
    "schedpolicy": "",
    "seal": "",
    "seccomp": "",
    "seek": "--seek-size 1M",
    "sem": "",
    "sem-sysv": "",
    "sendfile": "--sendfile-size 1M",
    "shm": "--shm-bytes 1M --shm-objs 4",
    "shm-sysv": "--shm-sysv-bytes 1M --shm-sysv-segs 4",
    "sigabrt": "",
    "sigfd": "",
    "sigfpe": "",
    "sigpending": "",
    "sigsegv": "",
    "sock": "",
    "sockpair": "",
    "spawn": "",
    "switch": "",
    "symlink": "",
    "sync-file": "--sync-file-bytes 1M",
    "sysinfo": "",
    "tee": "",
    "touch": "",
    "urandom": "",
    "userfaultfd": "--userfaultfd-bytes 1M",
    "usersyscall": "",
    "utime": "",
    "vm": "--vm-bytes 4M",
    "vm-rw": "--vm-rw-bytes 1M",
    "vm-segv": "",
    "wait": "",
    "xattr": "",
    "yield": "",
    "zero": "",
    "zombie": "--zombie-max 8",
}
QUICK = {"chmod", "eventfd", "fork", "mmap", "mq", "pipe", "pty", "rename", "shm-sysv", "sigfd"}
OPERATIONS = 20


class Stressor(Job):
    def script(self, tests):
        name = self.program
        # Some open as many descriptors as they may. --oomable keeps a killed one from restarting.
        return f"""
            ulimit -S -n 256
            stress-ng --{name} 1 --{name}-ops {OPERATIONS} {STRESSORS[name]} \\
                --verify --timeout 10 --oomable --metrics-brief
        """

    def outcomes(self, finished):
        said = re.sub(r".* metrc: .*\n", "", finished.output)
        outcome = Finished(finished.status, said).outcome()
        # stress-ng also exits with 0 after it has skipped a stressor, or it has done nothing.
        done = re.search(rf"\] {self.program} +(\d+) ", finished.output)
        if outcome == PASSED and not (done and int(done[1])):
            outcome = f"no operation was done: {said[-400:]}"
        return {WHOLE: outcome}


def jobs():
    return [Stressor(f"stress-ng:{name}", name in QUICK, timeout=60) for name in STRESSORS]
