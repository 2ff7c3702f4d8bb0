#include "runtime/call.hpp"

#include "runtime/runtime.hpp"

namespace sbx::runtime {

bool Call::abandoned() const {
  return reply.cancelled() || caller->revoked() || runtime.closing() ||
         (sandbox && sandbox->close_reason() != nullptr);
}

std::string Call::turn() const {
  if (sandbox) return sandbox->owner()->tenant().name();
  return caller->is_operator() ? std::string() : caller->tenant().name();
}

Status work_on(const Call& call, loop::Workers& workers, std::function<Status()> work) {
  return workers.post(
      [reply = call.reply, work = std::move(work)] {
        if (const Status status = work(); !status) reply.fail(status.error());
      },
      call.turn());
}

std::string required_text(Fields& arguments, const std::string& key) {
  std::string value;
  arguments.require(key);
  arguments.text(key, value);
  return value;
}

}  // namespace sbx::runtime
