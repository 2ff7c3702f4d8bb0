// A command in the background: its caller reads, writes and waits as it pleases.
#pragma once

#include <list>

#include "exec/backlog.hpp"
#include "exec/input_ender.hpp"
#include "exec/runner.hpp"
#include "exec/streams.hpp"

namespace re2 {
class RE2;
}

namespace sbx::exec {

using Pattern = std::shared_ptr<const re2::RE2>;
// From any thread.
Result<Pattern> compile_pattern(const std::string& pattern);

class Job;

// One more reader of a job's output, which the job feeds for as long as someone keeps it. It may be
// destroyed on any thread.
struct Follower {
  const std::shared_ptr<Job> job;
  const std::uint64_t max_output;
  Backlog unread = {};
  bool closed = false;
};

// Once it has ended and its processes are gone, it holds nothing of the loop's, and may be
// destroyed on any thread.
class Job : public std::enable_shared_from_this<Job> {
 public:
  static constexpr std::size_t kMostFollowers = 16;

  using Started = std::function<void(Result<std::shared_ptr<Job>>)>;
  // Sees the outcome first, and may add to it. Gets an error instead if the job failed.
  using Ended = std::function<void(loop::Outcome*, const Error*)>;
  static void start(Runner& runner, const Command& command, std::string id, Started started,
                    Ended ended);

  Job(loop::Loop& loop, const Command& command, std::string id);

  // In these three a timeout of 0 polls.
  void read(std::optional<double> timeout, const loop::Reply& reply);
  void expect(Pattern pattern, std::optional<double> timeout, const loop::Reply& reply);
  void wait(std::optional<double> timeout, const loop::Reply& reply);

  // A follower gets the output from now on. It never holds up the job, or its other readers.
  Result<std::shared_ptr<Follower>> follow(std::uint64_t max_output);
  void read(std::shared_ptr<Follower> follower, std::optional<double> timeout,
            const loop::Reply& reply);
  void unfollow(Follower& follower);

  void write(std::string data, const loop::Reply& reply);
  void close_stdin(const loop::Reply& reply);
  Status resize(std::uint16_t rows, std::uint16_t cols);
  void signal(int number);
  void kill(loop::Task done);

  // From any thread.
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const std::vector<std::string>& words() const { return words_; }
  [[nodiscard]] bool is_script() const { return is_script_; }
  [[nodiscard]] bool on_terminal() const { return on_terminal_; }
  [[nodiscard]] double started() const { return started_; }
  // Its leader's, as the sandbox reported it. 0 if it was ended before that.
  [[nodiscard]] int pid() const { return pid_; }

  [[nodiscard]] bool running() const { return !end_; }
  [[nodiscard]] bool gone() const { return gone_; }

 private:
  struct Waiter {
    enum class Kind : std::uint8_t { Read, Expect, Wait, Poll };
    Kind kind;
    loop::Reply reply;
    Pattern pattern;
    std::shared_ptr<Follower> follower;  // of a Read that is not the job's own
    std::uint64_t searched = 0;          // of `received_`
    loop::Timer timeout;
  };

  Status connect(Fd in, Fd out, Fd err);
  void accept(loop::Stream stream, std::string_view data);
  void end(Result<loop::Ending> ending);
  void add(Waiter waiter, std::optional<double> timeout);
  bool answer(Waiter& waiter);
  bool answer_expect(Waiter& waiter);
  void serve();
  [[nodiscard]] std::string last_words() const;

  loop::Loop& loop_;
  std::string id_;
  std::vector<std::string> words_;  // the argv, or the script
  bool is_script_;
  bool on_terminal_;
  bool has_input_;
  bool block_writer_;
  std::uint64_t max_output_;
  double started_;
  int pid_ = 0;  // set before any caller has the job

  std::weak_ptr<Process> process_;
  Inlet out_;
  Inlet err_;
  Outlet in_;
  InputEnder input_ender_{loop_, in_};
  loop::Deadline timeout_;
  Backlog unread_;
  std::uint64_t received_ = 0;
  OutputBuffer kept_out_;
  OutputBuffer kept_err_;
  std::list<std::shared_ptr<Waiter>> waiters_;
  std::vector<std::weak_ptr<Follower>> followers_;
  Started on_started_;
  Ended on_ended_;
  std::optional<Result<std::shared_ptr<loop::Outcome>>> end_;
  bool gone_ = false;
};

}  // namespace sbx::exec
