// The few calls of the C ABI that block, run on Node's thread pool.
#pragma once

#include <functional>
#include <optional>

#include "handles.hpp"
#include "value.hpp"

namespace sbx::node {

// What a job made. It is freed if its thread ends before it can be handed over.
struct Product {
  std::optional<Handle> handle;
  Event event;
};

// Gives a promise of an event's record. `work` may throw, and must not touch JavaScript.
Value run_job(napi_env env, std::function<Product()> work);

}  // namespace sbx::node
