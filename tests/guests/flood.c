/* guest_flood KIND AMOUNT [SECONDS]: takes AMOUNT (MiB, or a count) of something, prints how much
 * it got, and holds it that long. The amount bounds it, so it is harmless where a limit fails.
 * With "spread-" before KIND, root takes each unit as another user. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { kMiB = 1 << 20 };
static char block[kMiB];
static unsigned seconds;

static int touch(char* memory) {
  if (memory == MAP_FAILED) return 0;
  for (int at = 0; at < kMiB; at += 4096) memory[at] = 1;
  return 1;
}

static int map(int flags) {
  return touch(mmap(NULL, kMiB, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0));
}

static int segment(void) {
  char* memory = shmat(shmget(IPC_PRIVATE, kMiB, 0600), NULL, 0);
  return touch(memory) && shmdt(memory) == 0;
}

static int fill(int fd) { return write(fd, block, kMiB) == kMiB; }

static int new_file(const char* directory, long n) {
  char path[64];
  snprintf(path, sizeof path, "%s/f%d-%ld", directory, getpid(), n);
  return open(path, O_WRONLY | O_CREAT, 0644);
}

static int closed(int fd, int good) { return close(fd) == 0 && good; }

static int file_in(const char* directory, long n) {
  const int fd = new_file(directory, n);
  return closed(fd, fill(fd));
}

/* Not by O_TMPFILE, which the overlayfs of Linux 6.1 lacks. */
static int nameless(void) {
  const int fd = open("nameless", O_WRONLY | O_CREAT, 0600);
  return unlink("nameless") == 0 && fill(fd);
}

/* Each one further down, behind a directory that nobody may read. */
static int buried(long n) {
  if (mkdir("d", 0700) != 0) return 0;
  const int below = open("d", O_RDONLY);
  const int good = file_in(".", n);
  return chmod(".", n == 0 ? 0700 : 0) == 0 && fchdir(below) == 0 && closed(below, good);
}

static void* rest(void* unused) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): a guest has one thread
  sleep(seconds);
  return unused;
}

static int child(void) {
  const pid_t pid = fork();
  if (pid == 0) _exit(rest(NULL) != NULL);
  return pid > 0;
}

static int thread(void) {
  pthread_t id;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 17);
  return pthread_create(&id, &attributes, rest, NULL) == 0;
}

/* One process at a time, under ever new pids, each marking that it lived. */
static int hop(void) {
  const int fd = open("beat", O_WRONLY | O_CREAT | O_APPEND, 0644);
  if (!closed(fd, write(fd, "x", 1) == 1)) return 0;
  if (fork() > 0) _exit(0);
  setsid();
  return 1;
}

/* Takes every processor back, and then spins for a hundredth of a second. */
static int spin(long n) {
  cpu_set_t all;
  memset(&all, 0xFF, sizeof all);
  if (n == 0) sched_setaffinity(0, sizeof all, &all);
  for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 100;) continue;
  return 1;
}

#define KIND(wanted, result) \
  if (strcmp(kind, wanted) == 0) return (result)

static int take_one(const char* kind, long n) {
  if (strncmp(kind, "spread-", 7) == 0) {
    const uid_t user = (uid_t)n + 1;
    return seteuid(0) == 0 && setresuid(user, user, 0) == 0 && take_one(kind + 7, n);
  }
  KIND("memory", map(MAP_PRIVATE));
  KIND("shared", map(MAP_SHARED));
  KIND("memfd", fill(memfd_create("flood", 0)));
  KIND("segments", segment());
  KIND("tmpfs", file_in("/dev/shm", n));
  KIND("files", file_in(".", n));
  KIND("tmp", file_in("/tmp", n));
  KIND("nameless", nameless());
  KIND("buried", buried(n));
  KIND("inodes", closed(new_file(".", n), 1));
  KIND("output", fill(STDERR_FILENO));
  KIND("processes", child());
  KIND("threads", thread());
  KIND("inotify", inotify_init() >= 0);
  KIND("hops", hop());
  KIND("spin", spin(n));
  return 0;
}

int main(int argc, char** argv) {
  if (argc < 3) return 255;
  const long amount = strtol(argv[2], NULL, 10);
  seconds = argc > 3 ? (unsigned)strtol(argv[3], NULL, 10) : 0;
  long got = 0;
  while (got < amount && take_one(argv[1], got)) ++got;
  printf("%ld\n", got);
  fflush(stdout);
  if (got < amount) return 1;
  rest(NULL);
  return 0;
}
