// capi owns the C ABI: it checks arguments and hands them to the runtime, and holds no logic.
#pragma once

#include <sandbox/sandbox.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <new>

#include "runtime/api/commands.hpp"
#include "runtime/api/file_writers.hpp"
#include "runtime/operations.hpp"
#include "runtime/runtime.hpp"

namespace sbx::capi {

// How many forks lie between this process and the one that loaded the library.
unsigned fork_generation();

// In a forked child the runtime's threads are gone, its descriptors are closed and its locks may be
// held, so nothing of it may be touched, or even destroyed. A descendant may have its ancestor's
// pid, and a raw clone() counts no generation, so both are compared.
struct Origin {
  pid_t pid = ::getpid();
  unsigned generation = fork_generation();
  [[nodiscard]] bool inherited() const {
    return generation != fork_generation() || pid != ::getpid();
  }
};

// On whose behalf a handle acts, and on what. The runtime is first, so that it goes last.
struct Context : Origin {
  std::shared_ptr<runtime::Runtime> runtime;
  control::Caller caller;
  std::shared_ptr<runtime::Sandbox> sandbox;
};

}  // namespace sbx::capi

struct sbx_error {
  sbx::Error error;
};
struct sbx_runtime : sbx::capi::Context {};
struct sbx_sandbox : sbx::capi::Context {};
struct sbx_process : sbx::capi::Context {
  std::shared_ptr<sbx::exec::Job> job;
};
struct sbx_session : sbx::capi::Context {
  std::shared_ptr<void> session;
};
struct sbx_follower : sbx::capi::Context {
  std::shared_ptr<sbx::exec::Follower> follower;
};
struct sbx_writer : sbx::capi::Context {
  std::shared_ptr<sbx::runtime::FileWriter> writer;
};
struct sbx_op : sbx::capi::Origin {
  std::shared_ptr<sbx::capi::Context> context;
  std::shared_ptr<sbx::loop::Operation> operation;
};
struct sbx_queue : sbx::capi::Origin {
  std::shared_ptr<sbx::loop::Queue> queue;
};

namespace sbx::capi {

sbx_code report(Error failure, sbx_error** error) noexcept;
sbx_event* make_event(loop::Event event, std::uint64_t tag, std::shared_ptr<Context> context);

// No exception crosses the C ABI.
template <class Body>
sbx_code guard(sbx_error** error, Body body) noexcept {
  if (error != nullptr) *error = nullptr;
  try {
    const Status status = body();
    return status ? SBX_OK : report(status.error(), error);
  } catch (const std::bad_alloc&) {
    return report({Code::System, "out of memory", ENOMEM}, error);
  } catch (const std::exception& failure) {
    Error internal;
    loop::contain(
        [&] { internal.message = std::string("a fault in the library: ") + failure.what(); });
    return report(std::move(internal), error);
  }
}

// The same, for a call whose body returns what goes into `*out`.
template <class Out, class Body>
sbx_code produce(Out** out, sbx_error** error, Body body) noexcept {
  return guard(error, [&]() -> Status {
    if (out == nullptr) return invalid("the out parameter is NULL");
    *out = nullptr;
    *out = SBX_TRY(body());
    return {};
  });
}

inline Status usable(const Origin* handle) {
  if (handle == nullptr) return invalid("the handle is NULL");
  if (!handle->inherited()) return {};
  return Error{Code::Unsupported,
               "this handle was inherited across fork(): open a new runtime in the child"};
}

inline Result<std::string> text_of(const char* text, const char* name) {
  if (text == nullptr) return invalid(std::string(name) + " is NULL");
  return std::string(text);
}

inline Result<std::string> bytes_of(const void* data, std::uint64_t size, const char* name) {
  if (size == 0) return std::string();
  if (data == nullptr) return invalid(std::string(name) + " is NULL, and its size is not 0");
  if (size > std::string().max_size())
    return invalid(std::string(name) + " cannot be " + std::to_string(size) + " bytes long");
  return std::string(static_cast<const char*>(data), size);
}

inline Result<std::optional<double>> read_wait(double timeout) {
  if (timeout == SBX_NO_TIMEOUT) return std::optional<double>();
  if (timeout >= 0) return std::optional(timeout);
  return invalid("timeout: expected zero or more seconds, or none");
}

template <class Handle>
void free_handle(Handle* handle) noexcept {
  if (handle != nullptr && !handle->inherited()) delete handle;
}

// A caller's struct, from an older or a newer header. `first_size` is what it was in the first.
template <class Struct>
Result<Struct> read_struct(const Struct* given, const char* name, std::size_t first_size) {
  if (given == nullptr) return invalid(std::string(name) + " is NULL");
  const std::size_t size = given->struct_size;
  if (size < first_size || size > 4096)
    return invalid(std::string(name) + ": set struct_size to its sizeof");
  const std::string_view bytes(reinterpret_cast<const char*>(given), size);
  if (bytes.find_first_not_of('\0', sizeof(Struct)) != std::string_view::npos) {
    return Error{
        Code::Unsupported,
        std::string(name) + " sets a field that this version of the library does not have"};
  }
  Struct copy{};
  std::memcpy(&copy, given, std::min(size, sizeof copy));
  return copy;
}

// Takes a call through the runtime's gate, and gives its operation.
Result<sbx_op*> enter(const Context* handle, const runtime::Operation& operation,
                      const std::function<Status(const runtime::Call&)>& body);

template <class Body>
sbx_code start(const Context* handle, const runtime::Operation& operation, sbx_op** op,
               sbx_error** error, Body body) noexcept {
  return produce(op, error, [&] { return enter(handle, operation, std::ref(body)); });
}

// The same for a `close`. Closing what is closed is no fault, though its runtime or token has gone.
sbx_code start_closing(const Context* handle, const runtime::Operation& operation, sbx_op** op,
                       sbx_error** error,
                       const std::function<Status(const runtime::Call&)>& body) noexcept;

}  // namespace sbx::capi
