// The three surfaces that an agent feels: the time to its first command, the cost of each further
// one, and a loop of steps.
#include <filesystem>
#include <fstream>
#include <optional>

#include "harness.hpp"
#include "sandboxes.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr const char* kConfig = R"({"pools": {"default": {}, "cold": {"min": 0, "max": 0}}})";

void measure_commands(const Runtime& runtime, const Argv& argv) {
  const Sandbox sandbox(runtime);
  const auto inside = [&] { sandbox.run(argv); };
  const auto bare = [&] { run_bare(argv); };
  interleave({{"command", [&] { return timed(inside); }}, {"spawn", [&] { return timed(bare); }}},
             {.rounds = 2000, .warmup = 50});

  interleave({{"command_back_to_back", [&] { return in_a_row(inside); }},
              {"spawn_back_to_back", [&] { return in_a_row(bare); }}},
             {.rounds = 30});
}

void measure_claims(const Runtime& runtime, const Argv& argv) {
  const auto first_command = [&](const char* options, bool warm) {
    std::optional<Sandbox> sandbox;
    const double seconds = timed([&] { sandbox.emplace(runtime, options).run(argv); });
    require((sbx_sandbox_warm(sandbox->handle()) != 0) == warm, "a claim of the intended kind");
    return seconds;
  };
  const Argv wrapped = bubblewrapped(argv);
  interleave({{"warm_claim", [&] { return first_command(nullptr, true); }},
              {"cold_claim", [&] { return first_command(R"({"pool": "cold"})", false); }},
              {"spawn_after_pause", [&] { return timed([&] { run_bare(argv); }); }},
              {"bubblewrap_after_pause", [&] { return timed([&] { run_bare(wrapped); }); }}},
             {.rounds = 200, .warmup = 5, .pause = 10ms});
}

// Each step writes a file, copies it with a command, and reads the copy.
double time_loop(const std::function<std::string(const std::string&)>& step) {
  return timed([&] {
    for (int i = 0; i < 100; ++i) {
      const std::string text = std::to_string(i) + std::string(1000, 'x');
      require(step(text) == text, "read back what was written");
    }
  });
}

void measure_loops(const Runtime& runtime) {
  const Argv copy = {"/bin/cp", "in", "out", nullptr};
  const Sandbox sandbox(runtime);
  const auto inside = [&](const std::string& text) {
    const sbx_file_request write{.struct_size = sizeof write,
                                 .action = SBX_FILE_WRITE,
                                 .path = "in",
                                 .data = text.data(),
                                 .size = text.size()};
    finish(get<sbx_op>(sbx_file_start, sandbox.handle(), &write));
    sandbox.run(copy);
    const sbx_file_request read{.struct_size = sizeof read, .action = SBX_FILE_READ, .path = "out"};
    const Event done = finish(get<sbx_op>(sbx_file_start, sandbox.handle(), &read));
    return std::string(done->data, done->size);
  };

  std::filesystem::current_path(std::filesystem::temp_directory_path());
  const auto outside = [](const Argv& argv) {
    return [argv](const std::string& text) {
      std::ofstream("in") << text;
      run_bare(argv);
      std::string copied;
      std::ifstream("out") >> copied;
      return copied;
    };
  };
  Argv bound = {"--bind", ".", "/workspace", "--chdir", "/workspace"};
  bound.insert(bound.end(), copy.begin(), copy.end());
  interleave({{"loop", [&] { return time_loop(inside); }},
              {"bare_loop", [&] { return time_loop(outside(copy)); }},
              {"bubblewrap_loop", [&] { return time_loop(outside(bubblewrapped(bound))); }}},
             {.rounds = 7});
}

}  // namespace
}  // namespace bench

int main() {
  const bench::Runtime runtime = bench::open_runtime(bench::kConfig);
  const bench::Argv argv = {"/bin/true", nullptr};
  bench::measure_commands(runtime, argv);
  bench::measure_claims(runtime, argv);
  bench::measure_loops(runtime);
}
