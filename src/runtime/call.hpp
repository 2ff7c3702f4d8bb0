// One call from a caller, and what is known of its operation.
#pragma once

#include <memory>
#include <string_view>

#include "base/fields.hpp"
#include "control/principal.hpp"
#include "instance/sandbox.hpp"
#include "loop/operation.hpp"

namespace sbx::runtime {

using instance::Hold;
using instance::Sandbox;
using instance::Turn;

class Runtime;

// A public operation. None reaches the runtime except through `Runtime::enter`, with one of these.
struct Operation {
  // The gate logs every refusal. This is for the calls that it admits.
  enum class Audit : std::uint8_t {
    Never,      // it only reads
    Outcome,    // the gate logs its arguments, and how it ended
    ByHandler,  // which knows more, or logs under another tenant
  };
  // What the gate measures of a call that succeeds.
  enum Metric : std::uint8_t { kTime = 1, kNewCheckpoint = 2 };

  std::string_view name;
  control::Scope scope;
  Audit audit = Audit::Never;
  unsigned metrics = 0;
  std::string_view command_kind = {};  // in the metrics, for one that runs a command
};

struct Call {
  Runtime& runtime;
  control::Caller caller;
  const Operation& operation;        // a row of operations.hpp or operations.cpp
  std::shared_ptr<Sandbox> sandbox;  // null for a call on the runtime
  loop::Reply reply;

  void answer(const Json& value) const { reply.done({.json = dump_json(value)}); }
  // Whether long work should give up: the caller cancelled or was revoked, or the sandbox or
  // runtime is closing.
  [[nodiscard]] bool abandoned() const;
  // The tenant in whose turn its work runs on loop::Workers. Empty for the operator's calls on the
  // runtime, such as `verify`, which wait for no turn.
  [[nodiscard]] std::string turn() const;
};

// Runs `work` on one of the workers. An error that it returns fails the call.
Status work_on(const Call& call, loop::Workers& workers, std::function<Status()> work);

// For a handler. If the key is missing, it is `arguments.finish()` that fails.
std::string required_text(Fields& arguments, const std::string& key);

}  // namespace sbx::runtime
