#include "runtime/runtime.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "instance/checkpoints.hpp"
#include "instance/images.hpp"
#include "instance/roots.hpp"
#include "net/network.hpp"
#include "runtime/doctor.hpp"
#include "runtime/gate.hpp"

namespace sbx::runtime {

Runtime::Runtime(config::Config config) : services_(std::move(config), *this) {}

Runtime::~Runtime() { close(); }

Result<std::shared_ptr<Runtime>> Runtime::open(const char* state_dir, config::Config config) {
  std::shared_ptr<Runtime> runtime(new Runtime(std::move(config)));
  SBX_TRY(runtime->start(state_dir));
  return runtime;
}

Status Runtime::start(const char* state_dir) {
  services_.identity = SBX_TRY(identity_for(services_.config));
  services_.loop = SBX_TRY(loop::Loop::start());
  services_.launcher = SBX_TRY(start_launcher(services_.config, services_.identity));
  SBX_TRY(require_layers(services_.launcher->abilities(), services_.identity,
                         services_.config.require));
  services_.state = SBX_TRY(volumes::State::open(state_dir, *services_.launcher));
  services_.etc = std::make_unique<volumes::SharedEtc>(
      services_.state.scratch() + "/etc", services_.config.network.range.resolver().number());
  services_.watcher = SBX_TRY(limits::Watcher::start(services_.state.scratch()));
  services_.network = std::make_unique<net::Service>(services_.config.network);
  services_.checkpoints = std::make_unique<instance::Checkpoints>(services_);
  services_.layers = std::make_unique<volumes::Layers>(services_.state.scratch(),
                                                       *services_.launcher, services_.cleaners);
  services_.roots = std::make_unique<instance::Roots>(services_);
  gate_ = SBX_TRY(Gate::open(*this));
  services_.images = std::make_unique<instance::Images>(services_, gate_->control());
  for (const auto& [name, pool] : services_.config.pools) SBX_TRY(add_pool(pool));
  return {};
}

void Runtime::close() {
  std::call_once(closed_, [this] {
    // Once the calls that are entering have left, no other can.
    services_.closing = true;
    {
      const std::unique_lock drained(entrance_);
    }
    if (!services_.loop) return;
    services_.loop->call([this] {
      for (const auto& each : pools()) (void)remove_pool(each->config.name);
      std::unique_lock lock(mutex_);
      const auto sandboxes = all_;
      lock.unlock();
      for (const auto& sandbox : sandboxes) sandbox->close("requested");
    });
    {
      std::unique_lock lock(mutex_);
      emptied_.wait(lock, [this] { return all_.empty(); });
    }
    for (loop::Workers* workers : {&services_.image_workers, &services_.long_workers,
                                   &services_.workers, &services_.starters, &services_.cleaners})
      workers->stop();
    services_.watcher.reset();
    if (services_.network) services_.network->stop();
    if (gate_) gate_->stop();
    services_.loop->stop();
    services_.images.reset();
    gate_.reset();
    services_.checkpoints.reset();
    services_.roots.reset();
    services_.layers.reset();
    if (services_.launcher) services_.state.close(*services_.launcher);
    services_.launcher.reset();
  });
}

Result<std::shared_ptr<loop::Operation>> Runtime::enter(
    const control::Caller& caller, const Operation& operation, std::shared_ptr<Sandbox> sandbox,
    const std::function<Status(const Call&)>& start) {
  const auto closed = [&] { return sandbox ? sandbox->closed_error() : runtime_closed(); };
  // Before the lock too, so that a stream of calls cannot keep `close` waiting for it.
  if (services_.closing) return closed();
  const std::shared_lock entering(entrance_);
  if (services_.closing) return closed();
  auto started = std::make_shared<loop::Operation>(services_.loop);
  const Call call{*this, caller, operation, std::move(sandbox), loop::Reply(started)};
  gate_->check_again_later(call);
  call.reply.explain_with([this, weak = std::weak_ptr(call.sandbox)]() -> Status {
    const auto of = weak.lock();
    if (of && of->close_reason() != nullptr) return of->closed_error();
    return services_.closing ? runtime_closed() : Status();
  });
  Status status = gate_->admit(call, operation.scope);
  if (status) status = start(call);
  if (status) return started;
  call.reply.fail(status.error());
  return status.error();
}

std::shared_ptr<loop::Operation> Runtime::join_closing(std::shared_ptr<Sandbox> sandbox) {
  auto joining = std::make_shared<loop::Operation>(services_.loop);
  const loop::Reply reply(joining);
  const bool posted = services_.loop->post([sandbox = std::move(sandbox), reply] {
    sandbox->close("requested", [reply] { reply.done(); });
  });
  if (!posted) reply.done();
  return joining;
}

Result<control::Caller> Runtime::authenticate(const char* token) {
  const std::shared_lock entering(entrance_);
  if (services_.closing) return runtime_closed();
  return token == nullptr ? gate_->operator_caller() : gate_->authenticate(token);
}

std::vector<std::shared_ptr<Sandbox>> Runtime::sandboxes() const {
  std::vector<std::shared_ptr<Sandbox>> list;
  const std::lock_guard lock(mutex_);
  list.reserve(open_.size());
  for (const auto& [id, sandbox] : open_) list.push_back(sandbox);
  std::ranges::sort(list, {}, &Sandbox::created);
  return list;
}

Result<std::shared_ptr<Sandbox>> Runtime::find_sandbox(const control::Principal& caller,
                                                       const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(id);
  if (found != open_.end() && caller.sees(*found->second->owner())) return found->second;
  return Error{Code::NotFound, "no sandbox " + quote(id)};
}

std::vector<std::shared_ptr<instance::PoolTemplate>> Runtime::pools() const {
  std::vector<std::shared_ptr<instance::PoolTemplate>> list;
  const std::lock_guard lock(mutex_);
  list.reserve(pools_.size());
  for (const auto& [name, each] : pools_) list.push_back(each);
  return list;
}

Status Runtime::add_pool(config::PoolConfig config) {
  const auto resolved = SBX_TRY(instance::PoolTemplate::resolve(services_, std::move(config)));
  const std::string& name = resolved->config.name;
  resolved->pool = std::make_shared<pool::Pool>(
      *services_.loop, name, resolved->config.sizes,
      [this, weak = std::weak_ptr(resolved)](pool::Pool::Provided done) {
        Sandbox::provide(services_, weak.lock(), std::nullopt, std::move(done));
      });
  Status added = runtime_closed();
  services_.loop->call([&] {
    if (services_.closing) return;
    {
      const std::lock_guard lock(mutex_);
      added = pools_.try_emplace(name, resolved).second
                  ? Status()
                  : invalid("pool " + quote(name) + " exists already");
    }
    if (added) resolved->pool->refill();
  });
  return added;
}

Status Runtime::remove_pool(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto removed = pools_.extract(name);
  lock.unlock();
  if (!removed) return Error{Code::NotFound, "no pool " + quote(name)};
  removed.mapped()->pool->close();
  return {};
}

void Runtime::on_started(std::shared_ptr<Sandbox> sandbox) {
  const std::lock_guard lock(mutex_);
  all_.insert(std::move(sandbox));
}

void Runtime::on_opened(std::shared_ptr<Sandbox> sandbox) {
  const std::lock_guard lock(mutex_);
  open_[sandbox->id()] = std::move(sandbox);
}

void Runtime::on_closing(const Sandbox& sandbox) {
  const std::lock_guard lock(mutex_);
  open_.erase(sandbox.id());
}

void Runtime::on_ended(Sandbox& sandbox) {
  if (sandbox.created() != 0) gate_->closed(sandbox);
}

void Runtime::on_gone(Sandbox& sandbox) {
  const auto last = sandbox.shared_from_this();
  const std::lock_guard lock(mutex_);
  all_.erase(last);
  if (all_.empty()) emptied_.notify_all();
}

net::Observer Runtime::network_observer(const Sandbox& sandbox) {
  return gate_->network_observer(sandbox);
}

}  // namespace sbx::runtime
