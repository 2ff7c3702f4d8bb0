// The table of all that can be called. An operation's name, scope, audit rule and metrics are in
// its row, and nowhere else.
#pragma once

#include <array>

#include "runtime/call.hpp"

namespace sbx::runtime {

// Those that have a function of their own in the C ABI, which calls their handler in api/.
namespace operations {
using control::Scope;
using enum Operation::Audit;
inline constexpr Operation kClaim{"claim", Scope::Run, ByHandler};
inline constexpr Operation kGet{"get", Scope::Any};
inline constexpr Operation kClose{"close", Scope::Run, ByHandler};
inline constexpr Operation kRun{"run", Scope::Run, ByHandler, 0, "run"};
inline constexpr Operation kSpawn{"spawn", Scope::Run, ByHandler, 0, "spawn"};
inline constexpr Operation kProcessGet{"process.get", Scope::Run};
inline constexpr Operation kProcessRead{"process.read", Scope::Run};
inline constexpr Operation kProcessExpect{"process.expect", Scope::Run};
inline constexpr Operation kProcessWait{"process.wait", Scope::Run};
inline constexpr Operation kProcessWrite{"process.write", Scope::Run};
inline constexpr Operation kProcessCloseStdin{"process.close_stdin", Scope::Run};
inline constexpr Operation kProcessResize{"process.resize", Scope::Run};
inline constexpr Operation kProcessSignal{"process.signal", Scope::Run};
inline constexpr Operation kProcessKill{"process.kill", Scope::Run};
inline constexpr Operation kProcessFollow{"process.follow", Scope::Run};
inline constexpr Operation kFollowerRead{"follower.read", Scope::Run};
inline constexpr Operation kFollowerClose{"follower.close", Scope::Run};
inline constexpr Operation kSessionOpen{"session.open", Scope::Run};
inline constexpr Operation kSessionRun{"session.run", Scope::Run, ByHandler, 0, "step"};
inline constexpr Operation kSessionSpawn{"session.spawn", Scope::Run, ByHandler, 0, "spawn"};
inline constexpr Operation kSessionInterrupt{"session.interrupt", Scope::Run};
inline constexpr Operation kSessionClose{"session.close", Scope::Run};
inline constexpr Operation kRunCode{"run_code", Scope::Run, ByHandler, 0, "cell"};
// Every call of a file's writer. Together they are logged as one write.
inline constexpr Operation kWriter{"files.write", Scope::Files, ByHandler};
// In the order of the C ABI's actions. The last two need the scope `host` as well.
inline constexpr std::array<Operation, 10> kFiles{{{"files.read", Scope::Files, ByHandler},
                                                   {"files.write", Scope::Files, ByHandler},
                                                   {"files.list", Scope::Files, ByHandler},
                                                   {"files.stat", Scope::Files, ByHandler},
                                                   {"files.exists", Scope::Files, ByHandler},
                                                   {"files.mkdir", Scope::Files, ByHandler},
                                                   {"files.remove", Scope::Files, ByHandler},
                                                   {"files.rename", Scope::Files, ByHandler},
                                                   {"files.upload", Scope::Files, ByHandler},
                                                   {"files.download", Scope::Files, ByHandler}}};
}  // namespace operations

// One that the C ABI calls by name, with JSON. The rows are in operations.cpp.
struct Method {
  enum class On : std::uint8_t { Runtime, Sandbox };
  On on;
  Operation operation;
  Status (*handler)(const Call& call, Fields& arguments);  // one of api/methods.hpp
};

// InvalidArgument, with the nearest name, if there is none.
Result<const Method*> find_method(Method::On on, std::string_view name);
// For a call that has passed the gate. Null `arguments` are none.
Status call_method(const Method& method, const Call& call, const Json& arguments);

}  // namespace sbx::runtime
