/* guest_liar LIE: plays a sandbox's daemon, on the socket that a test build can leak to commands.
 * After a line on stdin it tells one lie: at once, or in answer to the next request
 * that is not the watcher's. Those it refuses. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { kSocket = 99, kHeader = 5, kFailure = 1, kReply = 2, kInspect = 12, kSpilled = 0x80 };
static unsigned char packet[100000];

static void say(size_t size, int fd, size_t copies) {
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(64 * sizeof fd)];
  } control = {{.cmsg_len = CMSG_LEN(copies * sizeof fd),
                .cmsg_level = SOL_SOCKET,
                .cmsg_type = SCM_RIGHTS}};
  for (size_t i = 0; i < copies; ++i)
    memcpy(CMSG_DATA(&control.header) + i * sizeof fd, &fd, sizeof fd);
  struct iovec part = {packet, size};
  const struct msghdr message = {.msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = copies ? &control : NULL,
                                 .msg_controllen = copies ? CMSG_SPACE(copies * sizeof fd) : 0};
  sendmsg(kSocket, &message, 0);
}

static int await_request(void) {
  for (int refused = 0; refused < 10000; ++refused) {
    poll(&(struct pollfd){kSocket, POLLIN, 0}, 1, 60000);
    if (recv(kSocket, packet, sizeof packet, 0) < kHeader) return 0;
    if (packet[0] != kInspect) return 1;
    const int failure[] = {EMFILE, 0, 0}; /* and two empty strings */
    packet[0] = kFailure;
    memcpy(packet + kHeader, failure, sizeof failure);
    say(kHeader + sizeof failure, -1, 0);
  }
  return 0;
}

static void answer(const char* lie) {
  /* Work makes the watcher measure the disk. */
  while (!strcmp(lie, "blind") && clock() < CLOCKS_PER_SEC / 5) {
  }
  if (!await_request()) return;
  packet[0] = kReply;
  const int file = open("honest", O_RDONLY | O_CREAT, 0644);
  int ends[2];
  if (pipe(ends) != 0) return;
  if (!strcmp(lie, "none")) say(kHeader, file, 1);
  if (!strcmp(lie, "oversized")) say(sizeof packet, file, 1);
  if (!strcmp(lie, "trailing-bytes")) say(kHeader + 1, file, 1);
  if (!strcmp(lie, "no-descriptor")) say(kHeader, file, 0);
  if (!strcmp(lie, "many-descriptors")) say(kHeader, file, 64);
  if (!strcmp(lie, "pipe")) say(kHeader, ends[0], 1);
  if (!strcmp(lie, "device")) say(kHeader, open("/dev/zero", O_RDONLY), 1);
  if (!strcmp(lie, "proc")) say(kHeader, open("/proc/self/status", O_RDONLY), 1);
  if (!strcmp(lie, "spilled")) packet[0] |= kSpilled;
  if (!strcmp(lie, "wrong-id")) ++packet[1];
  if (!strcmp(lie, "spilled") || !strcmp(lie, "wrong-id")) say(kHeader, file, 1);
}

int main(int argc, char** argv) {
  if (argc != 2 || getchar() == EOF) return 255;
  packet[0] = kReply;
  if (!strcmp(argv[1], "unsolicited")) {
    say(kHeader, -1, 0);
  } else if (!strcmp(argv[1], "short")) {
    say(2, -1, 0);
  } else {
    answer(argv[1]);
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): a guest has one thread
  return (int)sleep(60);
}
