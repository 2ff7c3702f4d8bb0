// Commands that were spawned. Each runs on the caller's thread, and does not block.
#pragma once

#include "exec/job.hpp"
#include "runtime/call.hpp"

namespace sbx::runtime {

using JobRef = std::shared_ptr<exec::Job>;

// Answers with the job. `unwanted` runs, on any thread, if the caller never takes it.
void deliver_job(const loop::Reply& reply, const JobRef& job, loop::Task unwanted);
Status find_process(const Call& call, std::string id);

// Each has the job's method of that name answer the call. An empty `wait` has no end.
Status expect_from_process(const Call& call, const JobRef& job, const std::string& pattern,
                           std::optional<double> wait);
Status read_process(const Call& call, const JobRef& job, std::optional<double> wait);
Status wait_for_process(const Call& call, const JobRef& job, std::optional<double> wait);
Status write_to_process(const Call& call, const JobRef& job, std::string data);
Status close_process_stdin(const Call& call, const JobRef& job);
Status resize_process(const Call& call, const JobRef& job, std::uint16_t rows, std::uint16_t cols);
Status signal_process(const Call& call, const JobRef& job, int signal);
Status kill_process(const Call& call, const JobRef& job);

using FollowerRef = std::shared_ptr<exec::Follower>;

Status follow_process(const Call& call, const JobRef& job, std::uint64_t max_output);
Status read_follower(const Call& call, const FollowerRef& follower, std::optional<double> wait);
Status close_follower(const Call& call, const FollowerRef& follower);

}  // namespace sbx::runtime
