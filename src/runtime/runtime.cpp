#include "runtime/runtime.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "isolation/filter.hpp"
#include "net/network.hpp"
#include "runtime/checkpoints/checkpoints.hpp"
#include "runtime/control/gate.hpp"
#include "runtime/doctor.hpp"

namespace sbx::runtime {

Runtime::Runtime(Config config) : config_(std::move(config)) {}

Runtime::~Runtime() { close(); }

Result<std::shared_ptr<Runtime>> Runtime::open(const char* state_dir, Config config) {
  std::shared_ptr<Runtime> runtime(new Runtime(std::move(config)));
  SBX_TRY(runtime->start(state_dir));
  return runtime;
}

Status Runtime::start(const char* state_dir) {
  identity_ = SBX_TRY(link::choose_identity());
  loop_ = SBX_TRY(loop::Loop::start());
  launcher_ = SBX_TRY(start_launcher(config_, identity_));
  SBX_TRY(require_layers(launcher_->abilities(), config_.require));
  state_ = SBX_TRY(State::open(state_dir));
  etc_ = std::make_unique<volumes::SharedEtc>(state_.scratch() + "/etc",
                                              config_.network.range.resolver().number());
  watcher_ = SBX_TRY(limits::Watcher::start());
  network_ = std::make_unique<net::Service>(config_.network);
  checkpoints_ = std::make_unique<Checkpoints>(*this);
  gate_ = SBX_TRY(Gate::open(*this));
  for (const auto& [name, pool] : config_.pools) SBX_TRY(add_pool(pool));
  return {};
}

void Runtime::close() {
  std::call_once(closed_, [this] {
    // Once the calls that are entering have left, no other can.
    closing_ = true;
    {
      const std::unique_lock drained(entrance_);
    }
    if (!loop_) return;
    loop_->call([this] {
      for (const auto& profile : profiles()) (void)remove_pool(profile->config.name);
      std::unique_lock lock(mutex_);
      const auto sandboxes = all_;
      lock.unlock();
      for (const auto& sandbox : sandboxes) sandbox->close("requested");
    });
    {
      std::unique_lock lock(mutex_);
      emptied_.wait(lock, [this] { return all_.empty(); });
    }
    for (loop::Workers* workers : {&long_workers_, &workers_, &starters_, &cleaners_})
      workers->stop();
    watcher_.reset();
    if (network_) network_->stop();
    if (gate_) gate_->stop();
    loop_->stop();
    gate_.reset();
    checkpoints_.reset();
    launcher_.reset();
    state_.close();
  });
}

Result<std::shared_ptr<loop::Operation>> Runtime::enter(
    const control::Caller& caller, const Operation& operation, std::shared_ptr<Sandbox> sandbox,
    const std::function<Status(const Call&)>& start) {
  const auto closed = [&] { return sandbox ? sandbox->closed_error() : runtime_closed(); };
  // Before the lock too, so that a stream of calls cannot keep `close` waiting for it.
  if (closing_) return closed();
  const std::shared_lock entering(entrance_);
  if (closing_) return closed();
  auto started = std::make_shared<loop::Operation>(loop_);
  const Call call{*this, caller, operation.name, std::move(sandbox), loop::Reply(started)};
  gate_->check_again_later(call);
  Status status = gate_->admit(call, operation.scope);
  if (status) status = start(call);
  if (status) return started;
  call.reply.fail(status.error());
  return status.error();
}

Result<control::Caller> Runtime::authenticate(const char* token) {
  const std::shared_lock entering(entrance_);
  if (closing_) return runtime_closed();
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
  if (found != open_.end() && caller.sees(*found->second->owner)) return found->second;
  return Error{Code::NotFound, "no sandbox " + quote(id)};
}

std::vector<std::shared_ptr<Profile>> Runtime::profiles() const {
  std::vector<std::shared_ptr<Profile>> list;
  const std::lock_guard lock(mutex_);
  list.reserve(profiles_.size());
  for (const auto& [name, profile] : profiles_) list.push_back(profile);
  return list;
}

Status Runtime::add_pool(PoolConfig config) {
  const auto profile = SBX_TRY(Profile::resolve(*this, std::move(config)));
  const std::string& name = profile->config.name;
  profile->pool = std::make_shared<pool::Pool>(
      *loop_, name, profile->config.sizes,
      [this, weak = std::weak_ptr(profile)](pool::Pool::Provided done) {
        Sandbox::provide(*this, weak.lock(), std::move(done));
      });
  Status added = runtime_closed();
  loop_->call([&] {
    if (closing_) return;
    {
      const std::lock_guard lock(mutex_);
      added = profiles_.try_emplace(name, profile).second
                  ? Status()
                  : invalid("pool " + quote(name) + " exists already");
    }
    if (added) profile->pool->refill();
  });
  return added;
}

Status Runtime::remove_pool(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto removed = profiles_.extract(name);
  lock.unlock();
  if (!removed) return Error{Code::NotFound, "no pool " + quote(name)};
  removed.mapped()->pool->close();
  return {};
}

void Runtime::adopt(std::shared_ptr<Sandbox> sandbox) {
  const std::lock_guard lock(mutex_);
  all_.insert(std::move(sandbox));
}

void Runtime::publish(std::shared_ptr<Sandbox> sandbox) {
  const std::lock_guard lock(mutex_);
  open_[sandbox->id] = std::move(sandbox);
}

void Runtime::withdraw(const Sandbox& sandbox) {
  const std::lock_guard lock(mutex_);
  open_.erase(sandbox.id);
}

void Runtime::forget(Sandbox& sandbox) {
  const auto last = sandbox.shared_from_this();
  const std::lock_guard lock(mutex_);
  all_.erase(last);
  if (all_.empty()) emptied_.notify_all();
}

void Runtime::offload(loop::Workers& workers, std::function<Status()> work,
                      std::function<void(Status)> done) {
  // Both are dropped on the loop, since they may hold what belongs to it.
  using Parts = std::pair<std::function<Status()>, std::function<void(Status)>>;
  auto parts = std::make_shared<Parts>(std::move(work), std::move(done));
  const auto finish = [this, parts](const Status& status) {
    loop_->post([parts, status] { std::exchange(*parts, {}).second(status); });
  };
  const Status posted = workers.post([parts, finish] {
    Status status = Error{Code::Internal, "out of memory, or a fault in the library"};
    loop::contain([&] { status = parts->first(); });
    finish(status);
  });
  if (!posted) finish(posted);
}

Status Runtime::make_sandbox_directory(const std::string& path, mode_t mode) const {
  SBX_TRY(check(::mkdir(path.c_str(), mode), "mkdir", path));
  SBX_TRY(check(::chmod(path.c_str(), mode), "chmod", path));  // whatever the umask
  if (!identity_.privileged) return {};
  return check(::chown(path.c_str(), identity_.uid, identity_.gid), "chown", path);
}

Result<std::string> Runtime::filter(const std::string& name) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = filters_.find(name); known != filters_.end()) return known->second;
  }
  std::string program =
      SBX_TRY(name == "set-id" ? isolation::compile_set_id_filter()
                               : isolation::compile_sandbox_filter(name == "debug"));
  const std::lock_guard lock(mutex_);
  return filters_[name] = std::move(program);
}

}  // namespace sbx::runtime
