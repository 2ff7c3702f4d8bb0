#include "runtime/api/processes.hpp"

#include "base/text.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

// `work` gets the job and the reply, on the loop.
template <class Work>
Status on_job(const Call& call, const JobRef& job, Work work) {
  call.sandbox->submit(call.reply, Turn::Now,
                       [job, reply = call.reply, work = std::move(work)](const Hold&) mutable {
                         work(*job, reply);
                       });
  return {};
}

}  // namespace

void deliver_job(const loop::Reply& reply, const std::shared_ptr<exec::Job>& job,
                 loop::Task unwanted) {
  reply.done({.delivery = std::make_shared<loop::Delivery>(loop::Delivery::Kind::Process, job,
                                                           std::move(unwanted))});
}

Status find_process(const Call& call, std::string id) {
  call.sandbox->submit(call.reply, Turn::Now, [call, id = std::move(id)](const Hold&) {
    for (const auto& job : call.sandbox->jobs()) {
      if (job->id() == id) return deliver_job(call.reply, job, {});
    }
    call.reply.fail(
        {Code::NotFound, "no process " + quote(id) + " in sandbox " + call.sandbox->id()});
  });
  return {};
}

Status list_processes(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  call.sandbox->submit(call.reply, Turn::Now, [call](const Hold&) {
    Json list = Json::array();
    for (const auto& job : call.sandbox->jobs()) {
      list.push_back({{"id", job->id()},
                      {"pid", job->pid()},
                      {"command", job->is_script() ? Json(job->words()[0]) : Json(job->words())},
                      {"running", job->running()},
                      {"pty", job->on_terminal()},
                      {"started", job->started()}});
    }
    call.answer(list);
  });
  return {};
}

Status expect_from_process(const Call& call, const JobRef& job, const std::string& pattern,
                           std::optional<double> wait) {
  const auto compiled = SBX_TRY(exec::compile_pattern(pattern));
  return on_job(call, job, [compiled, wait](exec::Job& found, const loop::Reply& reply) {
    found.expect(compiled, wait, reply);
  });
}

Status read_process(const Call& call, const JobRef& job, std::optional<double> wait) {
  return on_job(call, job,
                [wait](exec::Job& found, const loop::Reply& reply) { found.read(wait, reply); });
}

Status wait_for_process(const Call& call, const JobRef& job, std::optional<double> wait) {
  return on_job(call, job,
                [wait](exec::Job& found, const loop::Reply& reply) { found.wait(wait, reply); });
}

Status write_to_process(const Call& call, const JobRef& job, std::string data) {
  return on_job(call, job,
                [data = std::move(data)](exec::Job& found, const loop::Reply& reply) mutable {
                  found.write(std::move(data), reply);
                });
}

Status close_process_stdin(const Call& call, const JobRef& job) {
  return on_job(call, job,
                [](exec::Job& found, const loop::Reply& reply) { found.close_stdin(reply); });
}

Status resize_process(const Call& call, const JobRef& job, std::uint16_t rows, std::uint16_t cols) {
  return on_job(call, job, [rows, cols](exec::Job& found, const loop::Reply& reply) {
    reply.settle(found.resize(rows, cols));
  });
}

Status signal_process(const Call& call, const JobRef& job, int signal) {
  return on_job(call, job, [signal](exec::Job& found, const loop::Reply& reply) {
    found.signal(signal);
    reply.done();
  });
}

Status kill_process(const Call& call, const JobRef& job) {
  return on_job(call, job, [](exec::Job& found, const loop::Reply& reply) {
    found.kill([reply] { reply.done(); });
  });
}

Status follow_process(const Call& call, const JobRef& job, std::uint64_t max_output) {
  return on_job(call, job, [max_output](exec::Job& found, const loop::Reply& reply) {
    auto follower = found.follow(max_output);
    if (!follower) return reply.fail(follower.error());
    reply.done({.delivery = std::make_shared<loop::Delivery>(loop::Delivery::Kind::Follower,
                                                             follower.take())});
  });
}

Status read_follower(const Call& call, const FollowerRef& follower, std::optional<double> wait) {
  return on_job(call, follower->job, [follower, wait](exec::Job& found, const loop::Reply& reply) {
    found.read(follower, wait, reply);
  });
}

// Not through the sandbox's queue, which would refuse it once the sandbox has closed.
Status close_follower(const Call& call, const FollowerRef& follower) {
  call.runtime.loop().post([follower, reply = call.reply] {
    follower->job->unfollow(*follower);
    reply.done();
  });
  return {};
}

}  // namespace sbx::runtime
