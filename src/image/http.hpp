// HTTP requests with libcurl: redirects, retries, and the rules on where credentials may go.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "image/host.hpp"

namespace sbx::image {

struct Request {
  std::string url;
  std::string accept;
  // These two go only to the scheme, host and port of `url`. A form makes it a POST.
  std::string authorization;
  std::string form;
  // Takes a successful answer's body, each byte once, however often the transfer is resumed.
  // Without one the body is in the Response.
  std::function<Status(std::string_view)> sink;
  std::uint64_t most = 0;      // a longer body is cut just past this
  std::uint64_t received = 0;  // what the sink has had so far
};

struct Response {
  long status = 0;
  std::string host;         // which answered: "name[:port]"
  bool redirected = false;  // to another scheme, host or port
  std::vector<std::string> challenges;
  std::string body;
  std::string location;
  double retry_after = 0;

  [[nodiscard]] bool ok() const { return status == 200 || status == 206; }
};

// Percent-encodes it for a query or a form.
std::string url_encoded(std::string_view text);

// For one thread at a time. It keeps its connections between requests. Its errors name hosts, and
// never a whole URL, which may hold a signature.
class Http {
 public:
  static Result<std::unique_ptr<Http>> open(const Host& host, Proceed proceed);
  Http(const Http&) = delete;
  Http& operator=(const Http&) = delete;
  ~Http();

  // Any status is a Response. A busy server or a broken connection is first tried again.
  // Timeout once it has taken ten stall timeouts, and a second for each 16 KiB that has come.
  Result<Response> send(Request& request);

 private:
  struct Address;
  struct Transfer;
  Http(const Host& host, Proceed proceed) : host_(host), proceed_(std::move(proceed)) {}
  Result<Response> follow(Request& request);
  Result<Response> transfer(Request& request, const Address& address, bool same_origin);
  Result<int> perform(Transfer& transfer);

  const Host& host_;
  Proceed proceed_;
  double deadline_ = 0;  // of the present request, before the time that its bytes earn
  std::string roots_;    // PEM; empty for the system's alone
  void* multi_ = nullptr;
};

}  // namespace sbx::image
