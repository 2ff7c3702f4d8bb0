// One call from a caller, and the tables of all that can be called.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/fields.hpp"
#include "control/principal.hpp"
#include "loop/operation.hpp"

namespace sbx::runtime {

class Runtime;
class Sandbox;

struct Call {
  Runtime& runtime;
  control::Caller caller;
  std::string_view operation;        // a name from one of the tables below
  std::shared_ptr<Sandbox> sandbox;  // null for a call on the runtime
  loop::Reply reply;

  void answer(const Json& value) const { reply.done({.json = dump_json(value)}); }
  // Whether long work should give up: the caller cancelled or was revoked, or the sandbox or
  // runtime is closing.
  [[nodiscard]] bool abandoned() const;
};

// A public operation. None reaches the runtime except through `Runtime::enter`, with one of these.
struct Operation {
  std::string_view name;
  control::Scope scope;
};

// An operation that the C ABI has no function for, and calls by name.
struct Method {
  enum class On : std::uint8_t { Runtime, Sandbox };
  On on;
  Operation operation;
  // Runs on the caller's thread, so it must not block. It reads its arguments, returns
  // `arguments.finish()` if that fails, and otherwise sees to it that the call gets its reply.
  Status (*handler)(const Call& call, Fields& arguments);
};

// For a handler. If the key is missing, it is `arguments.finish()` that fails.
std::string required_text(Fields& arguments, const std::string& key);

// The operations that have a function of their own in the C ABI.
namespace operations {
using control::Scope;
inline constexpr Operation kClaim{"claim", Scope::Run};
inline constexpr Operation kGet{"get", Scope::Any};
inline constexpr Operation kClose{"close", Scope::Run};
inline constexpr Operation kRun{"run", Scope::Run};
inline constexpr Operation kSpawn{"spawn", Scope::Run};
inline constexpr Operation kProcessGet{"process.get", Scope::Run};
inline constexpr Operation kProcessRead{"process.read", Scope::Run};
inline constexpr Operation kProcessExpect{"process.expect", Scope::Run};
inline constexpr Operation kProcessWait{"process.wait", Scope::Run};
inline constexpr Operation kProcessWrite{"process.write", Scope::Run};
inline constexpr Operation kProcessCloseStdin{"process.close_stdin", Scope::Run};
inline constexpr Operation kProcessResize{"process.resize", Scope::Run};
inline constexpr Operation kProcessSignal{"process.signal", Scope::Run};
inline constexpr Operation kProcessKill{"process.kill", Scope::Run};
inline constexpr Operation kSessionOpen{"session.open", Scope::Run};
inline constexpr Operation kSessionRun{"session.run", Scope::Run};
inline constexpr Operation kSessionSpawn{"session.spawn", Scope::Run};
inline constexpr Operation kSessionInterrupt{"session.interrupt", Scope::Run};
inline constexpr Operation kSessionClose{"session.close", Scope::Run};
inline constexpr Operation kRunCode{"run_code", Scope::Run};
// In the order of the C ABI's actions. The last two need the scope `host` as well.
inline constexpr std::array<Operation, 10> kFiles{{{"files.read", Scope::Files},
                                                   {"files.write", Scope::Files},
                                                   {"files.list", Scope::Files},
                                                   {"files.stat", Scope::Files},
                                                   {"files.exists", Scope::Files},
                                                   {"files.mkdir", Scope::Files},
                                                   {"files.remove", Scope::Files},
                                                   {"files.rename", Scope::Files},
                                                   {"files.upload", Scope::Files},
                                                   {"files.download", Scope::Files}}};
}  // namespace operations

// Every feature's methods, and the one of that name.
const std::vector<Method>& all_methods();
Result<const Method*> find_method(Method::On on, std::string_view name);

}  // namespace sbx::runtime
