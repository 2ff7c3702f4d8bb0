#include "runtime/api/sessions.hpp"

#include "runtime/api/commands.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

using session::Kind;
using session::Session;

// What a caller's handle holds. It owns nothing of the loop's, so any thread may drop it.
struct SessionHandle {
  Kind kind;
  std::weak_ptr<Session> session;
  std::string user;
};

const SessionHandle& handle_of(const std::shared_ptr<void>& session) {
  return *static_cast<const SessionHandle*>(session.get());
}

Error session_closed(Kind kind) {
  return {Code::Closed, kind == Kind::Shell ? "the shell is closed" : "the interpreter is closed"};
}

// Names the session's user in a step or a cell, for the audit log.
Status adopt_user(exec::Command& command, const std::string& user) {
  if (!command.user.empty())
    return invalid("a step or a cell takes no user: open a shell or an interpreter as that user");
  command.user = user;
  return {};
}

// A task for the loop, which runs `work` if the session is still there.
loop::Task with_session(const Call& call, const std::shared_ptr<void>& session,
                        std::function<void(Session&)> work) {
  return [reply = call.reply, handle = handle_of(session), work = std::move(work)] {
    const auto found = handle.session.lock();
    found && !found->closed() ? work(*found) : reply.fail(session_closed(handle.kind));
  };
}

Result<Kind> parse_language(std::string_view language) {
  const Kind kind = SBX_TRY(session::parse_kind(language));
  if (kind == Kind::Shell) return invalid(R"("shell" is not a language for cells: open a shell)");
  return kind;
}

void deliver_session(const Call& call, const SessionHandle& handle) {
  const loop::Task close = [handle] {
    if (const auto session = handle.session.lock()) session->close(session_closed(handle.kind), {});
  };
  call.reply.on_cancel(close);
  handle.session.lock()->warm([call, handle, close](const Status& ready) {
    const auto unwanted = [close, loop = call.runtime.shared_loop()] { loop->post(close); };
    if (!ready || call.reply.cancelled()) {
      unwanted();
      return call.reply.fail(call.reply.cancelled() ? loop::cancelled_error() : ready.error());
    }
    call.reply.done(
        {.delivery = std::make_shared<loop::Delivery>(
             loop::Delivery::Kind::Session, std::make_shared<SessionHandle>(handle), unwanted)});
  });
}

}  // namespace

Status open_session(const Call& call, std::string_view kind, const std::string& user) {
  const Kind wanted = SBX_TRY(session::parse_kind(kind));
  const std::string owner = SBX_TRY(call.sandbox->runner().setting.user_for(user));
  call.sandbox->submit_command(call.reply, [call, wanted, owner] {
    deliver_session(call, {wanted, call.sandbox->sessions().open(wanted, owner), owner});
  });
  return {};
}

Status run_step(const Call& call, const std::shared_ptr<void>& session, exec::Command command) {
  SBX_TRY(adopt_user(command, handle_of(session).user));
  SBX_TRY(admit_run(call, command, handle_of(session).kind == Kind::Shell));
  auto step = [reply = call.reply, command = std::move(command)](Session& found) mutable {
    found.run(std::move(command), reply);
  };
  call.sandbox->submit_command(call.reply, with_session(call, session, std::move(step)));
  return {};
}

Status spawn_from_shell(const Call& call, const std::shared_ptr<void>& session,
                        exec::Command command) {
  if (handle_of(session).kind != Kind::Shell) return invalid("only a shell can spawn a command");
  command.user = command.user.empty()
                     ? handle_of(session).user
                     : SBX_TRY(call.sandbox->runner().setting.user_for(command.user));
  Ticket ticket = SBX_TRY(call.runtime.gate().admit_command(call, command, true));
  auto spawn = [call, command = std::move(command),
                ticket = std::move(ticket)](const Session& shell) mutable {
    start_job(call, shell.place(std::move(command)), std::move(ticket));
  };
  call.sandbox->submit_command(call.reply, with_session(call, session, std::move(spawn)));
  return {};
}

Status interrupt_session(const Call& call, const std::shared_ptr<void>& session) {
  const auto interrupt = with_session(call, session, [reply = call.reply](Session& found) {
    found.interrupt();
    reply.done();
  });
  call.sandbox->submit(call.reply, Turn::Now, [interrupt](const Hold&) { interrupt(); });
  return {};
}

Status interrupt_cell(const Call& call, Fields& arguments) {
  std::string language = "python";
  arguments.text("language", language);
  SBX_TRY(arguments.finish());
  const Kind kind = SBX_TRY(parse_language(language));
  call.sandbox->submit(call.reply, Turn::Now, [call, kind](const Hold&) {
    call.sandbox->sessions().interrupt_usual(kind);
    call.answer(nullptr);
  });
  return {};
}

Status close_session(const Call& call, const std::shared_ptr<void>& session) {
  // Not submitted to the sandbox, since closing succeeds even after that has closed.
  const bool posted = call.runtime.loop().post([reply = call.reply, handle = handle_of(session)] {
    const auto found = handle.session.lock();
    found ? found->close(session_closed(handle.kind), [reply] { reply.done(); }) : reply.done();
  });
  if (!posted) call.reply.done();
  return {};
}

Status run_code(const Call& call, std::string_view language, exec::Command command) {
  const Kind kind = SBX_TRY(parse_language(language));
  SBX_TRY(adopt_user(command, call.sandbox->runner().setting.user));
  SBX_TRY(admit_run(call, command, false));
  call.sandbox->submit_command(call.reply, [call, kind, command = std::move(command)]() mutable {
    call.sandbox->sessions().usual(kind)->run(std::move(command), call.reply);
  });
  return {};
}

}  // namespace sbx::runtime
