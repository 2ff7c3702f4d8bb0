// Watches on a sandbox's files.
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

using instance::FileWatch;

// On the loop.
void deliver_watch(const Call& call, const std::string& user,
                   std::shared_ptr<files::ChangeReader> reader) {
  if (call.reply.cancelled()) return call.reply.fail(loop::cancelled_error());
  const auto id =
      call.sandbox->add_watch(std::make_shared<FileWatch>(*call.sandbox, user, std::move(reader)));
  id ? call.answer({{"id", *id}}) : call.reply.fail(id.error());
}

}  // namespace

Status watch_files(const Call& call, Fields& arguments) {
  std::string path = required_text(arguments, "path");
  bool recursive = false;
  std::string user;
  arguments.flag("recursive", recursive);
  arguments.text("user", user);
  SBX_TRY(arguments.finish());
  const exec::Setting& setting = call.sandbox->runner().setting;
  user = SBX_TRY(setting.user_for(user));
  path = setting.absolute(path);
  const auto open = [call, path, recursive, user]() -> Status {
    files::Files files(call.runtime.loop(), call.runtime.launcher(), call.sandbox->daemon(),
                       call.reply, user);
    const control::Principal& owner = *call.sandbox->owner();
    const auto reader = std::make_shared<files::ChangeReader>(SBX_TRY(
        files::ChangeReader::open(files, path, recursive, call.runtime.services().watch_allowance,
                                  owner.is_operator() ? "" : owner.tenant().name())));
    call.runtime.loop().call([&] { deliver_watch(call, user, reader); });
    return {};
  };
  call.sandbox->submit(call.reply, Turn::Shared,
                       recursive ? call.runtime.long_workers() : call.runtime.workers(), open);
  return {};
}

Status read_watch(const Call& call, Fields& arguments) {
  const std::string id = required_text(arguments, "id");
  std::optional<double> timeout;
  arguments.wait("timeout", timeout);
  SBX_TRY(arguments.finish());
  call.sandbox->submit(call.reply, Turn::Now, [call, id, timeout](const Hold&) {
    const auto watch = call.sandbox->find_watch(id);
    if (!watch) return call.reply.fail(FileWatch::closed_error());
    watch->read(timeout, call.reply, [reply = call.reply](const Change& change) {
      reply.done({.json = dump_json(describe_change(change))});
    });
  });
  return {};
}

Status close_watch(const Call& call, Fields& arguments) {
  const std::string id = required_text(arguments, "id");
  SBX_TRY(arguments.finish());
  call.runtime.loop().post([call, id] {
    call.sandbox->close_watch(id);
    call.answer(nullptr);
  });
  return {};
}

}  // namespace sbx::runtime
