#include <poll.h>

#include <csignal>
#include <map>
#include <sandbox/sandbox.hpp>

#include "base/fd.hpp"
#include "base/json.hpp"
#include "support/sandboxes.hpp"

namespace {

using sandbox::Command;
using sbx::test::contains;
using sbx::test::thrown_by;

struct Wrapped {
  sbx::test::TempDir state;
  sandbox::Runtime runtime{
      sandbox::RuntimeOptions{state.path(), R"({"pools": {"default": {"min": 1, "max": 1}}})"}};
  sandbox::Sandbox box = runtime.claim();
};

TEST_CASE_FIXTURE(Wrapped, "a command's every field reaches the sandbox") {
  Command command = Command::script("cat; echo $WORD $PWD >&2; exit 3");
  command.input = std::string("a\0b", 3);
  command.env = {"WORD=hello"};
  command.cwd = "/tmp";
  const sandbox::Result result = box.run(command);
  CHECK(result.out() == std::string_view("a\0b", 3));
  CHECK(result.err() == "hello /tmp\n");
  CHECK(result.exit_code() == 3);
  CHECK_FALSE(result.ok());
  CHECK(box.run(Command::program({"echo", "$HOME"})).out() == "$HOME\n");

  command = Command::script("sleep 60");
  command.timeout = 0.05;
  CHECK(box.run(command).reason() == "timeout");
}

TEST_CASE_FIXTURE(Wrapped, "a sandbox gives the warnings of its claim") {
  CHECK(box.warnings().empty());
  box.files().write(".git", "gitdir: /srv/project/.git/worktrees/one");
  const auto warnings = box.fork().warnings();
  REQUIRE(warnings.size() == 1);
  CHECK(contains(warnings[0], "/srv/project/.git"));
  CHECK(sbx_sandbox_warning(nullptr, 0) == nullptr);
}

TEST_CASE_FIXTURE(Wrapped, "a step and a cell take no user of their own") {
  Command step = Command::script("1");
  step.user = "agent";
  CHECK(contains(thrown_by([&] { box.session("shell").run(step); }).what(), "takes no user"));
  CHECK(contains(thrown_by([&] { box.run_code("python", step); }).what(), "takes no user"));
  CHECK(thrown_by([&] { box.session("shell", "root"); }).code() == SBX_UNSUPPORTED);
}

TEST_CASE_FIXTURE(Wrapped, "a live sandbox is updated, paused, measured and watched") {
  box.update(R"({"allow": ["a.test"], "secrets": {"KEY": {"value": "v", "hosts": ["a.test"]}}})");
  CHECK(box.run(Command::script("echo $KEY")).out().starts_with("sbx_secret_"));
  // The parser would show the text that it stopped at.
  const auto broken = thrown_by([&] { box.update("{\"secrets\": {\"A\": \"hunter2\n\"}}"); });
  CHECK(contains(broken.what(), "invalid JSON"));
  CHECK_FALSE(contains(broken.what(), "hunter2"));
  box.pause();
  CHECK(box.paused());
  CHECK(thrown_by([&] { box.run(Command::script("true")); }).code() == SBX_BUSY);
  sandbox::Watch changes = box.files().watch(".", true);
  CHECK(thrown_by([&] { changes.read(0.01); }).code() == SBX_TIMEOUT);
  box.files().write("new", "");
  CHECK(changes.read() == R"({"kind":"added","path":"/workspace/new"})");
  box.resume();
  box.interrupt();
  CHECK(sbx::Json::parse(box.usage())["processes"] == 0);
}

TEST_CASE_FIXTURE(Wrapped, "a server is written in pieces, followed and connected to") {
  CHECK(sbx::Json::parse(runtime.identity())["tenant"] == "default");
  box.files().writer("dropped").write("x");
  sandbox::Writer writer = box.files().writer("serve", 0755);
  writer.write("#!/bin/sh\nread _; echo $$; ");
  writer.write("exec busybox nc -l -p 8000 -e echo hi\n");
  writer.close();
  writer.abort();
  CHECK_FALSE(box.files().exists("dropped"));

  Command command = Command::program({"./serve"});
  command.flags = SBX_OPEN_STDIN;
  sandbox::Process server = box.spawn(command);
  sandbox::Follower follower = server.follow();
  CHECK(thrown_by([&] { (void)box.connect(8000); }).number() == ECONNREFUSED);
  server.write("\n");
  CHECK(follower.read().value().data() == std::to_string(server.pid()) + "\n");
  follower.close();
  CHECK_FALSE(follower.read());
  sbx::test::output_of(box, "until grep -q ':1F40 .* 0A ' /proc/net/tcp*; do sleep .01; done");
  CHECK(*sbx::read_all(sbx::Fd(box.connect(8000)).get()) == "hi\n");

  const sandbox::Event done =
      sandbox::Operation::start(sbx_sandbox_call_start, box.get(), "info", "{}").wait();
  CHECK(sbx_event_take_socket(done.get()) == -1);
  CHECK(sbx_event_take_socket(nullptr) == -1);
  CHECK(sbx_event_take_writer(done.get()) == nullptr);
  CHECK(sbx_process_pid(nullptr) == 0);
  sbx_file_request request{.struct_size = sizeof request, .action = SBX_FILE_READ, .path = "f"};
  const auto open = [&] { sandbox::Operation::start(sbx_writer_open_start, box.get(), &request); };
  CHECK(thrown_by(open).code() == SBX_INVALID_ARGUMENT);
  request.action = SBX_FILE_WRITE;
  request.flags = SBX_FILE_APPEND;
  CHECK(thrown_by(open).code() == SBX_INVALID_ARGUMENT);
}

TEST_CASE_FIXTURE(Wrapped, "patches and saved files come as bytes") {
  const auto save = [&] {
    return sbx::Json::parse(box.call("checkpoint"))["id"].get<std::string>();
  };
  box.files().write("f", std::string("\0\xff", 2));
  const std::string before = save();
  box.files().write("g", "new\n");
  const std::string patch = box.patch(sbx::Json{{"checkpoint", before}}.dump());
  CHECK(patch.ends_with("+++ b/g\n@@ -0,0 +1 @@\n+new\n"));
  CHECK(runtime.patch(sbx::Json{{"a", before}, {"b", save()}}.dump()) == patch);
  CHECK(runtime.read_saved(before, "f") == std::string("\0\xff", 2));
}

TEST_CASE_FIXTURE(Wrapped, "an image is imported, used by two users, committed and exported") {
  sbx::test::output_of(box, R"(mkdir -p root/{bin,etc,root,app} && chmod 777 root/app &&
    cp /bin/busybox root/bin/sh && printf '%s\n' root:x:0:0::/root: app:x:7:7::/app: >root/etc/passwd &&
    tar cf root.tar --owner=0 --group=0 -C root .)");
  const sbx::test::TempDir folder;
  const std::string path = folder.path() + "/a \"root\"\n\\.tar";
  box.files().download("root.tar", path);
  sandbox::Images images = runtime.images();
  const std::string imported = images.import_from(path, "small:1");
  CHECK(images.get("small:1") == imported);
  CHECK(images.list() == "[" + imported + "]");

  {
    sandbox::Sandbox inside =
        runtime.claim(R"({"image": "small:1", "pull": "never"})", [](const sandbox::Event&) {});
    inside.files("app").write("~/note", "kept");
    CHECK(inside.files().read("/app/note") == "kept");
    Command command = Command::script("echo $HOME");
    CHECK(inside.run(command).out() == "/root\n");
    command.user = "app";
    CHECK(inside.run(command).out() == "/app\n");
    CHECK(contains(inside.commit("mine:1"), "mine:1"));
    CHECK(contains(inside.commit("mine:2", R"({"Cmd":["serve"]})", "why"), R"("cmd":["serve"])"));
    CHECK(contains(images.create("empty:1"), R"("size":0)"));
  }
  images.export_to("mine:1", path);
  images.remove("mine:1");
  CHECK(thrown_by([&] { images.get("mine:1"); }).code() == SBX_NOT_FOUND);
  CHECK(images.gc() > 0);
  images.import_from(path, "back:1");
  CHECK(runtime.claim(R"({"image": "back:1", "pull": "never"})").files().exists("/app/note"));

  // The name is read after the credentials, so those were well formed.
  const auto bad_name = thrown_by([&] { images.pull("127.0.0.1:1/Not A Name", {{"me", "\"\\"}}); });
  CHECK(contains(bad_name.what(), "Not A Name"));
}

TEST_CASE_FIXTURE(Wrapped, "a listener gets each stream's output") {
  std::map<int, std::string> seen;
  const auto listen = [&](const sandbox::Event& event) { seen[event->stream] += event.data(); };
  CHECK(box.run(Command::script("echo one; echo two >&2"), listen).ok());
  CHECK(seen[SBX_STDOUT] == "one\n");
  CHECK(seen[SBX_STDERR] == "two\n");
}

TEST_CASE_FIXTURE(Wrapped, "a failure is thrown with its code, errno and message") {
  const sandbox::Error missing = thrown_by([&] { box.files().read("absent"); });
  CHECK(missing.code() == SBX_SYSTEM);
  CHECK(missing.number() == ENOENT);
  CHECK(contains(missing.what(), "absent"));
  CHECK(thrown_by([&] { runtime.claim(R"({"memroy": 1})"); }).code() == SBX_INVALID_ARGUMENT);
}

TEST_CASE_FIXTURE(Wrapped, "a NUL is refused, and does not cut the script short") {
  const Command command = Command::script(std::string("touch ran\0; false", 17));
  CHECK(thrown_by([&] { box.run(command); }).code() == SBX_INVALID_ARGUMENT);
  CHECK_FALSE(box.files().exists("ran"));
}

TEST_CASE_FIXTURE(Wrapped, "only the object that claimed a sandbox closes it") {
  std::optional<sandbox::Sandbox> claimed = runtime.claim();
  const std::string id = claimed->id();
  CHECK(runtime.find(id).close_reason().empty());
  const sandbox::Sandbox watcher = runtime.find(id);
  CHECK(watcher.close_reason().empty());
  claimed.reset();
  CHECK(watcher.close_reason() == "requested");

  const std::string detached = box.id();
  box.detach();
  box = runtime.claim();
  CHECK(runtime.find(detached).run(Command::script("true")).ok());
}

TEST_CASE_FIXTURE(Wrapped, "files go in, move about and come out") {
  const sbx::test::TempDir host;
  sandbox::Files files = box.files();
  files.write("a/one", "0123456789", 0755);
  CHECK(files.read("a/one", 2, 3) == "234");
  CHECK(box.run(Command::script("stat -c %a a/one")).out() == "755\n");
  files.mkdir("b");
  files.rename("a/one", "b/two");
  CHECK(contains(files.list("b"), "\"two\""));
  CHECK(contains(files.stat("b/two"), "\"size\":10"));
  files.download("b", host.path() + "/copy");
  files.remove("b", true);
  CHECK_FALSE(files.exists("b"));
  files.upload(host.path() + "/copy", "c");
  CHECK(files.read("c/two") == "0123456789");
  files.link("hard", "c/two", true);
  files.link("soft", "hard");
  files.write("soft", "ab", {}, true);
  files.set_metadata("hard", {.mode = 0600, .mtime = 1.5});
  CHECK(contains(files.metadata("c/two"), R"("mode":384,"mtime":1.5,"name":"two","size":12)"));
  CHECK(contains(files.metadata("soft"), R"("target":"hard")"));
}

TEST_CASE_FIXTURE(Wrapped, "a spawned process is fed, read and ended") {
  Command cat = Command::program({"cat"});
  cat.flags = SBX_OPEN_STDIN;
  sandbox::Process process = box.spawn(cat);
  CHECK(thrown_by([&] { process.wait(0); }).code() == SBX_TIMEOUT);
  process.write("ping\n");
  CHECK(process.expect("pi.g\n") == "ping\n");
  box.process(process.id()).close_stdin();
  CHECK_FALSE(process.read().has_value());
  CHECK(process.wait().ok());

  sandbox::Process sleeper = box.spawn(Command::program({"sleep", "60"}));
  sleeper.signal(SIGTERM);
  CHECK(sleeper.wait()->signal == SIGTERM);
}

TEST_CASE_FIXTURE(Wrapped, "a queue gathers operations, and a cancelled one still ends") {
  sandbox::Queue queue;
  CHECK_FALSE(queue.next(0).has_value());
  sandbox::Operation slow = box.start(Command::script("sleep 60"));
  const sandbox::Operation quick = box.start(Command::script("echo quick"));
  queue.add(slow, 1);
  queue.add(quick, 2);

  pollfd readable{queue.fd(), POLLIN, 0};
  REQUIRE(::poll(&readable, 1, 30000) == 1);
  sandbox::Event first = *queue.next();
  CHECK(first->tag == 2);
  CHECK(sandbox::Result(std::move(first)).out() == "quick\n");

  slow.cancel();
  const sandbox::Event second = *queue.next();
  CHECK(second->tag == 1);
  CHECK(thrown_by([&] { second.check(); }).code() == SBX_CANCELLED);
}

TEST_CASE_FIXTURE(Wrapped, "named methods take and give JSON") {
  runtime.call("wait_ready", R"({"timeout": 30})");
  CHECK(contains(runtime.call("sandboxes"), box.id()));
  CHECK(contains(box.call("info"), "\"pool\":\"default\""));
}

}  // namespace
