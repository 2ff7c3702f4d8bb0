// What sandbox.h promises, where the wrapper would hide it.
#include <array>
#include <atomic>
#include <cmath>
#include <sandbox/sandbox.hpp>
#include <thread>

#include "support/support.hpp"

namespace promises {
namespace {

namespace fs = std::filesystem;
using sandbox::Command;
using sandbox::Operation;

struct Opened {
  sbx::test::TempDir state;
  sandbox::Runtime runtime{
      sandbox::RuntimeOptions{state.path(), R"({"pools": {"default": {"min": 0, "max": 1}}})"}};
  sandbox::Sandbox box = runtime.claim();

  // Gives `slow` a folder that takes a while to delete, and returns its path on the host.
  fs::path burden(sandbox::Sandbox& slow) const {
    REQUIRE(slow.run(Command::script("mkdir burden; cd burden; touch {1..5000}")).ok());
    for (const auto& entry : fs::recursive_directory_iterator(
             state.path(), fs::directory_options::skip_permission_denied)) {
      if (entry.path().filename() == "burden") return entry.path();
    }
    FAIL("the workspace is not in the state directory");
    return {};
  }
};

// What a `_start` function itself returns.
template <class Function, class... Arguments>
sbx_code code_of(Function function, Arguments... arguments) {
  sbx_op* op = nullptr;
  const sbx_code code = function(arguments..., &op, nullptr);
  CHECK((op != nullptr) == (code == SBX_OK));
  sbx_op_free(op);
  return code;
}

TEST_CASE_FIXTURE(Opened, "a struct may be longer, if what it adds is zero") {
  struct {
    sbx_command command{.script = "true"};
    std::uint64_t more = 0;
  } newer;
  const auto with_size = [&](std::size_t size) {
    newer.command.struct_size = size;
    return code_of(sbx_run_start, box.get(), &newer.command);
  };
  CHECK(with_size(sizeof newer) == SBX_OK);
  newer.more = 1;
  CHECK(with_size(sizeof newer) == SBX_UNSUPPORTED);
  CHECK(with_size(sizeof newer.command) == SBX_OK);
  CHECK(with_size(0) == SBX_INVALID_ARGUMENT);
  CHECK(with_size(SIZE_MAX) == SBX_INVALID_ARGUMENT);
}

TEST_CASE_FIXTURE(Opened, "a struct from before `user` is read only as far as its size") {
  sbx_command command{.struct_size = sizeof command, .script = "true", .user = "root"};
  sbx_file_request request{
      .struct_size = sizeof request, .action = SBX_FILE_EXISTS, .path = "f", .user = "root"};
  CHECK(code_of(sbx_run_start, box.get(), &command) == SBX_UNSUPPORTED);
  CHECK(code_of(sbx_file_start, box.get(), &request) == SBX_UNSUPPORTED);
  command.struct_size = offsetof(sbx_command, user);
  request.struct_size = offsetof(sbx_file_request, user);
  CHECK(code_of(sbx_run_start, box.get(), &command) == SBX_OK);
  CHECK(code_of(sbx_file_start, box.get(), &request) == SBX_OK);
}

TEST_CASE_FIXTURE(Opened, "an impossible size or time is the caller's fault") {
  const sandbox::Process process = box.spawn(Command::program({"sleep", "60"}));
  for (const char* data : {"x", static_cast<const char*>(nullptr)}) {
    const sbx_command command{
        .struct_size = sizeof command, .script = "cat", .input = data, .input_size = SIZE_MAX};
    const sbx_file_request request{.struct_size = sizeof request,
                                   .action = SBX_FILE_WRITE,
                                   .path = "file",
                                   .data = data,
                                   .size = SBX_NO_LIMIT};
    CHECK(code_of(sbx_run_start, box.get(), &command) == SBX_INVALID_ARGUMENT);
    CHECK(code_of(sbx_file_start, box.get(), &request) == SBX_INVALID_ARGUMENT);
    CHECK(code_of(sbx_process_write_start, process.get(), data, SIZE_MAX) == SBX_INVALID_ARGUMENT);
  }
  for (const double timeout : {std::nan(""), -2.0}) {
    const sbx_command command{.struct_size = sizeof command, .script = "true", .timeout = timeout};
    CHECK(code_of(sbx_run_start, box.get(), &command) == SBX_INVALID_ARGUMENT);
    CHECK(code_of(sbx_process_wait_start, process.get(), timeout) == SBX_INVALID_ARGUMENT);
  }
}

TEST_CASE_FIXTURE(Opened, "several threads may take from one event at once") {
  const std::array<const char*, 2> argv{"true", nullptr};
  const sbx_command command{.struct_size = sizeof command, .argv = argv.data()};
  for (int round = 0; round < 200; ++round) {
    const sandbox::Event done = Operation::start(sbx_spawn_start, box.get(), &command).wait();
    std::atomic<int> absent = 2;
    const auto take = [&] {
      --absent;
      while (absent > 0) std::this_thread::yield();
      return sandbox::Process(done);
    };
    std::string theirs;
    std::thread other([&] { theirs = take().id(); });
    sandbox::Process mine = take();
    other.join();
    REQUIRE(mine.id() == theirs);
    REQUIRE(mine.wait().ok());
  }
}

TEST_CASE_FIXTURE(Opened, "close waits for a sandbox that its runtime is closing") {
  const fs::path folder = burden(box);
  std::thread closer([&] { runtime.close(); });
  while (code_of(sbx_runtime_call_start, runtime.get(), "sandboxes", nullptr) == SBX_OK)
    std::this_thread::yield();
  CHECK(sbx_sandbox_close(box.get(), nullptr) == SBX_OK);
  CHECK(box.close_reason() == "requested");
  CHECK_FALSE(fs::exists(folder));
  closer.join();
  CHECK(sbx_sandbox_close(box.get(), nullptr) == SBX_OK);
}

TEST_CASE_FIXTURE(Opened, "close waits for a sandbox whose token is being revoked") {
  runtime.call("tenants.create", R"({"name": "acme"})");
  const std::string quoted = runtime.call("tokens.issue", R"({"tenant": "acme"})");
  sandbox::Sandbox theirs = runtime.client(quoted.substr(1, quoted.size() - 2)).claim();
  const fs::path folder = burden(theirs);
  const std::string arguments = R"({"token": )" + quoted + "}";
  Operation revoking =
      Operation::start(sbx_runtime_call_start, runtime.get(), "tokens.revoke", arguments.c_str());
  while (theirs.close_reason().empty()) std::this_thread::yield();
  theirs.close();
  CHECK(theirs.close_reason() == "revoked");
  CHECK_FALSE(fs::exists(folder));
  revoking.wait();
}

}  // namespace
}  // namespace promises
