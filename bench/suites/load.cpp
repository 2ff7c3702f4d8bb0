// Rates: of whole sandboxes, and of output.
#include <fcntl.h>

#include <atomic>

#include "harness.hpp"
#include "sandboxes.hpp"

namespace bench {
namespace {

constexpr std::size_t kStreamed = 1 << 30;

// How many times a second two workers get through `work`, over 20 s.
double sustained_rate(const std::function<void()>& work) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  std::atomic<int> count = 0;
  const auto worker = [&] {
    for (; std::chrono::steady_clock::now() < end; ++count) work();
  };
  const double seconds = timed([&] {
    const std::jthread second(worker);
    worker();
  });
  return count / seconds;
}

std::size_t stream_from(const Sandbox& sandbox, const Argv& argv) {
  const sbx_command command{
      .struct_size = sizeof command, .argv = argv.data(), .flags = SBX_STREAM_STDOUT};
  sbx_op* op = get<sbx_op>(sbx_run_start, sandbox.handle(), &command);
  std::size_t total = 0;
  for (bool done = false; !done;) {
    const Event event(get<sbx_event>(sbx_op_next, op, SBX_NO_TIMEOUT), sbx_event_free);
    if (event->kind == SBX_EVENT_OUTPUT) total += event->size;
    done = event->kind == SBX_EVENT_DONE;
  }
  sbx_op_free(op);
  return total;
}

std::size_t stream_from_pipe(const Argv& argv) {
  int ends[2];
  require(pipe2(ends, O_CLOEXEC) == 0, "make a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  const pid_t child = spawn(argv, &actions);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::vector<char> buffer(1 << 16);
  std::size_t total = 0;
  for (ssize_t got = 0; (got = read(ends[0], buffer.data(), buffer.size())) > 0;) total += got;
  close(ends[0]);
  reap(child);
  return total;
}

void measure_streaming() {
  const Runtime runtime = open_runtime(nullptr);
  const Sandbox sandbox(runtime);
  const Argv argv = {"/usr/bin/head", "-c", "1G", "/dev/zero", nullptr};
  const auto rate = [](const auto& stream) {
    return kStreamed / timed([&] { require(stream() == kStreamed, "receive every byte"); });
  };
  interleave({{"streaming", [&] { return rate([&] { return stream_from(sandbox, argv); }); }},
              {"pipe", [&] { return rate([&] { return stream_from_pipe(argv); }); }}},
             {.rounds = 5, .warmup = 0, .unit = "B/s"});
}

void measure_sustained() {
  const Argv argv = {"/bin/true", nullptr};
  const Argv wrapped = bubblewrapped(argv);
  const auto ours = [&] {
    const Runtime runtime = open_runtime(nullptr);
    return sustained_rate([&] { Sandbox(runtime).run(argv); });
  };
  const auto theirs = [&] { return sustained_rate([&] { run_bare(wrapped); }); };
  // The pause is for the kernel to finish with the other's namespaces.
  interleave({{"sustained", ours}, {"bubblewrap", theirs}},
             {.rounds = 3, .warmup = 0, .pause = std::chrono::seconds(2), .unit = "/s"});
}

}  // namespace
}  // namespace bench

int main() {
  bench::measure_streaming();
  bench::measure_sustained();
}
