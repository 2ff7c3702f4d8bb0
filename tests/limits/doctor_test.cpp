// Other kinds of host, made by hiding a system call or masking /proc from the library.
#include <sys/syscall.h>

#include "support/sandboxes.hpp"

namespace sbx::test {
namespace {

std::string hidden(long call, int error) {
  return std::to_string(call) + ":" + std::to_string(error);
}

Finished on_hobbled_host(const std::string& fault, const std::string& mode,
                         const Json& changes = Json::object()) {
  const TempDir state;
  return run_on_host({built("host_hobbler"), fault, built("host_embedder"), mode, state.path(),
                      configuration(changes)});
}

Json layers_on(const std::string& fault, const Json& changes = Json::object()) {
  return Json::parse(on_hobbled_host(fault, "doctor", changes).output)["layers"];
}

}  // namespace

TEST_CASE("the doctor reports each layer, and a cure for each that is not hard") {
  Bench bench;
  const Json layers = Json::parse(bench.runtime.call("doctor"))["layers"];
  for (const char* name : {"namespaces", "seccomp", "processes"})
    CHECK(layers[name]["state"] == "hard");
  CHECK(layers["disk"]["state"] == "watched");
  for (const Json& layer : layers) CHECK(layer["cure"].is_string() == (layer["state"] != "hard"));
  if (cgroup_parent() != nullptr || ::secure_getenv("SBX_TEST_EXPECT_HARD_LIMITS") != nullptr) {
    for (const char* name : {"memory", "cpu", "landlock"})
      CHECK_MESSAGE(layers[name]["state"] == "hard", dump_json(layers[name]));
  }
}

TEST_CASE("require refuses to open, and names the layer and the cure") {
  const sandbox::Error error =
      thrown_by([] { const Bench bench(Json{{"require", {"seccomp", "disk"}}}); });
  CHECK(error.code() == SBX_UNSUPPORTED);
  CHECK(error.step() == "disk");
  CHECK(contains(error.what(), "Cure: "));
  CHECK(thrown_by([] { const Bench bench(Json{{"require", {"memroy"}}}); }).code() ==
        SBX_INVALID_ARGUMENT);
}

TEST_CASE("without Landlock sandboxes work, the doctor says so, and require refuses") {
  const std::string fault = hidden(SYS_landlock_create_ruleset, ENOSYS);
  const Json landlock = layers_on(fault)["landlock"];
  CHECK(landlock["state"] == "off");
  CHECK(contains(landlock["cure"].get<std::string>(), "lsm="));
  CHECK(on_hobbled_host(fault, "once").status == 0);
  CHECK(on_hobbled_host(fault, "once", {{"require", {"landlock"}}}).status == SBX_UNSUPPORTED);
}

TEST_CASE("a Landlock that reports success and does nothing is found out") {
  CHECK(layers_on(hidden(SYS_landlock_restrict_self, 0))["landlock"]["state"] == "off");
}

TEST_CASE("where no process can enter a cgroup, limits are watched, unless one was named") {
  const std::string fault = hidden(SYS_clone3, ENOSYS);
  const Json unnamed{{"cgroup_parent", nullptr}};
  CHECK(layers_on(fault, unnamed)["memory"]["state"] == "watched");
  CHECK(on_hobbled_host(fault, "once", unnamed).status == 0);
  const Finished named = on_hobbled_host(
      fault, "once", {{"cgroup_parent", cgroup_parent() != nullptr ? cgroup_parent() : "/tmp"}});
  CHECK(named.status == SBX_UNSUPPORTED);
  CHECK(contains(named.output, "cgroup_parent"));
}

TEST_CASE("a host that cannot isolate gets one early error, with the cause and the cure") {
  struct Case {
    std::string fault, layer, cause, cure;
  };
  for (const Case& host :
       {Case{hidden(SYS_unshare, EPERM), "namespaces", "namespace", "seccomp=unconfined"},
        Case{hidden(SYS_seccomp, ENOSYS), "seccomp", "seccomp", "CONFIG_SECCOMP_FILTER"}}) {
    INFO(host.fault);
    const Finished opened = on_hobbled_host(host.fault, "once");
    CHECK(opened.status == SBX_UNSUPPORTED);
    CHECK_MESSAGE(contains(opened.output, host.cause), opened.output);
    CHECK(contains(opened.output, host.cure));
    const Json layer = layers_on(host.fault)[host.layer];
    CHECK(layer["state"] == "off");
    CHECK(contains(layer["cure"].get<std::string>(), host.cure));
  }
}

TEST_CASE("where parts of /proc are covered, root makes sandboxes, and a user is told the mount") {
  const Finished opened = on_hobbled_host("masked-proc", "once");
  if (::geteuid() == 0) {
    CHECK_MESSAGE(opened.status == 0, opened.output);
  } else {
    CHECK(opened.status == SBX_UNSUPPORTED);
    CHECK_MESSAGE(contains(opened.output, "/proc/cmdline"), opened.output);
    CHECK(contains(opened.output, "systempaths=unconfined"));
  }
}

TEST_CASE("helper_path runs the helper from a file") {
  Bench bench(Json{{"helper_path", built("statesandbox-helper")}});
  auto box = bench.claim();
  check_alive(box);
  CHECK(contains(thrown_by([] { const Bench missing(Json{{"helper_path", "/no/such"}}); }).what(),
                 "helper_path"));
}

}  // namespace sbx::test
