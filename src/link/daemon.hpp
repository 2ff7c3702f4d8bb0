// The host's connection to one sandbox's daemon, which it does not trust: a message that is
// malformed or that nobody asked for, or silence past a deadline, ends the connection and the
// sandbox. On the loop only, except where it says otherwise.
#pragma once

#include <deque>
#include <future>
#include <memory>

#include "loop/loop.hpp"
#include "wire/channel.hpp"

namespace sbx::link {

class Daemon : public std::enable_shared_from_this<Daemon> {
 public:
  template <class Request>
  using Answer = Result<wire::Answer<typename Request::Reply>>;

  // From any thread.
  Daemon(loop::Loop& loop, Fd socket, Fd pidfd, double patience)
      : loop_(loop), socket_(std::move(socket)), pidfd_(std::move(pidfd)), patience_(patience) {}

  // `on_lost` runs once, if the daemon dies or misbehaves.
  Status listen(std::function<void(const Error&)> on_lost);
  // Kills the sandbox, and fails every request with `why`.
  void close(const Error& why);
  // The same, and reports it as lost. For a lie that only the caller can see.
  void condemn(const std::string& what);

  // `done` always runs, and never before this returns.
  template <class Request>
  void call(const Request& request, std::function<void(Answer<Request>)> done) {
    submit(Request::kType, wire::encode(request),
           [this, done = std::move(done)](Result<wire::Received> packet) {
             if (!packet) return done(packet.error());
             auto answer = wire::to_answer<typename Request::Reply>(packet.take());
             if (answer || answer.error().code != Code::Corrupt) return done(std::move(answer));
             condemn(answer.error().message);
             done(*closed_);
           });
  }

  enum class Until : std::uint8_t {
    Answered,
    Released,  // the daemon has also closed its own copies of the descriptors that it sent
  };

  // From any thread but the loop's.
  template <class Request>
  Answer<Request> call_blocking(const Request& request, Until until = Until::Answered) {
    auto promise = std::make_shared<std::promise<Answer<Request>>>();
    auto future = promise->get_future();
    const bool posted =
        loop_.post([self = shared_from_this(), request, until, promise = std::move(promise)] {
          const auto done = [promise](Answer<Request> answer) {
            promise->set_value(std::move(answer));
          };
          if (until == Until::Answered) return self->call(request, done);
          // It finishes with one request before it reads the next, which here does nothing.
          const auto kept =
              std::make_shared<Answer<Request>>(system_error("ask the daemon", {}, ENOMEM));
          self->call(request, [kept](Answer<Request> answer) { *kept = std::move(answer); });
          self->call(wire::Bind{}, [kept, done](const Answer<wire::Bind>& next) {
            done(next ? std::move(*kept) : next.error());
          });
        });
    if (!posted) return runtime_closed();
    return future.get();
  }

  // Whether the kernel vouches that it has not been killed. If not, only an answer can tell.
  [[nodiscard]] bool known_alive() const;

  // Asks for a keeper on the other end of `socket`.
  void request_keeper(Fd socket);

  // From any thread, until it is released, once the sandbox is gone.
  [[nodiscard]] int pidfd() const { return pidfd_.get(); }
  void release_pidfd() { pidfd_.reset(); }
  [[nodiscard]] const std::optional<Error>& closed() const { return closed_; }

 private:
  using Handler = std::function<void(Result<wire::Received>)>;
  struct Outgoing {
    wire::Type type;
    std::uint32_t id;
    std::string body;
    Fd fd;
  };

  void submit(wire::Type type, std::string body, Handler handler);
  void flush();
  void read();
  void expect_answer();

  loop::Loop& loop_;
  Fd socket_;
  Fd pidfd_;
  double patience_;
  loop::Watch watch_;
  loop::Timer deadline_;
  std::deque<Outgoing> outgoing_;
  std::deque<Handler> waiting_;  // answers come in order
  std::uint32_t asked_ = 0;
  std::uint32_t answered_ = 0;
  std::function<void(const Error&)> on_lost_;
  std::optional<Error> closed_;
};

}  // namespace sbx::link
