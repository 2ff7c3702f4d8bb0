#include "image/http.hpp"

#include <curl/curl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/certificates.hpp"
#include "base/clock.hpp"
#include "base/forks.hpp"
#include "base/library.hpp"
#include "base/text.hpp"

namespace sbx::image {
namespace {

constexpr int kMostTries = 5;
constexpr int kMostRedirects = 10;
constexpr double kFirstPause = 0.25;
constexpr double kLongestPause = 30;
constexpr std::size_t kLargestErrorPage = 16384;
// Less than this within the stall timeout is a stall.
constexpr std::uint64_t kLeastProgress = 1024;
// A request falls no further behind this many bytes a second than so many stall timeouts.
constexpr double kLeastRate = 16 << 10;
constexpr double kMostStalls = 10;
// The step of an error that another try may cure.
constexpr const char* kTransient = "transfer";

struct Libcurl : Library {
  Libcurl() : Library("images", "libcurl.so.4", "libcurl4") {}
  SBX_FUNCTION(curl, global_init);
  SBX_FUNCTION(curl, easy_init);
  SBX_FUNCTION(curl, easy_cleanup);
  SBX_FUNCTION(curl, easy_setopt);
  SBX_FUNCTION(curl, easy_getinfo);
  SBX_FUNCTION(curl, easy_strerror);
  SBX_FUNCTION(curl, multi_init);
  SBX_FUNCTION(curl, multi_cleanup);
  SBX_FUNCTION(curl, multi_add_handle);
  SBX_FUNCTION(curl, multi_remove_handle);
  SBX_FUNCTION(curl, multi_perform);
  SBX_FUNCTION(curl, multi_poll);
  SBX_FUNCTION(curl, multi_info_read);
  SBX_FUNCTION(curl, slist_append);
  SBX_FUNCTION(curl, slist_free_all);
  SBX_FUNCTION(curl, url);
  SBX_FUNCTION(curl, url_cleanup);
  SBX_FUNCTION(curl, url_get);
  SBX_FUNCTION(curl, url_set);
  SBX_FUNCTION(curl, free);
  bool started = check() && global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
};

const Libcurl& libcurl() {
  const DelayForks delay;
  static const Libcurl table;
  return table;
}

// libcurl's connections are the library's too, which a child of the host must not keep open.
curl_socket_t open_connection(void* /*unused*/, curlsocktype /*purpose*/, curl_sockaddr* to) {
  const DelayForks delay;
  const int fd = ::socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
  mark_descriptor(fd);
  return fd;
}

int close_connection(void* /*unused*/, curl_socket_t fd) {
  const DelayForks delay;
  unmark_descriptor(fd);
  return ::close(fd);
}

class CurlList {
 public:
  CurlList() = default;
  CurlList(const CurlList&) = delete;
  CurlList& operator=(const CurlList&) = delete;
  ~CurlList() { libcurl().slist_free_all(first_); }
  void add(const std::string& line) { first_ = libcurl().slist_append(first_, line.c_str()); }
  [[nodiscard]] curl_slist* get() const { return first_; }

 private:
  curl_slist* first_ = nullptr;
};

bool is_transient(int code) {
  constexpr std::array kCodes{
      CURLE_PARTIAL_FILE, CURLE_GOT_NOTHING,  CURLE_SEND_ERROR,        CURLE_RECV_ERROR,
      CURLE_HTTP2,        CURLE_HTTP2_STREAM, CURLE_SSL_CONNECT_ERROR, CURLE_OPERATION_TIMEDOUT};
  return std::ranges::count(kCodes, code) != 0;
}

Error transfer_error(int code, const std::string& host, const std::string& detail) {
  Error error{code == CURLE_OPERATION_TIMEDOUT ? Code::Timeout : Code::System,
              host + ": " + to_utf8(detail), 0, is_transient(code) ? kTransient : ""};
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    error.message += "; to trust its authority, set `ca_file` under [network]";
  } else if (code == CURLE_SSL_CACERT_BADFILE) {
    error.message = host +
                    ": this machine has no usable root certificates; install the package "
                    "ca-certificates, or set `ca_file` under [network]";
  } else if (code == CURLE_SSL_CONNECT_ERROR && detail.find("version number") != detail.npos) {
    error.message +=
        "; if it speaks plain HTTP, add " + quote(host) + " to `insecure` under [images]";
    error.step.clear();
  }
  return error;
}

}  // namespace

// Split by the parser that libcurl will use, so that the two cannot disagree on the host.
struct Http::Address {
  std::string url;
  std::string scheme;
  std::string name;
  std::string port;

  static Result<Address> parse(const std::string& text) {
    const Libcurl& lib = libcurl();
    const std::unique_ptr<CURLU, void (*)(CURLU*)> url(lib.url(), lib.url_cleanup);
    if (!url || lib.url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) {
      return invalid("the registry gave an address that is not a URL");
    }
    for (const CURLUPart secret : {CURLUPART_USER, CURLUPART_PASSWORD}) {
      lib.url_set(url.get(), secret, nullptr, 0);
    }
    const auto part = [&](CURLUPart which, unsigned flags) {
      char* found = nullptr;
      libcurl().url_get(url.get(), which, &found, flags);
      std::string copy = found == nullptr ? "" : found;
      libcurl().free(found);
      return copy;
    };
    return Address{part(CURLUPART_URL, 0), part(CURLUPART_SCHEME, 0),
                   to_lower(part(CURLUPART_HOST, 0)), part(CURLUPART_PORT, CURLU_DEFAULT_PORT)};
  }

  [[nodiscard]] std::string origin() const { return scheme + "://" + name + ":" + port; }
  [[nodiscard]] std::string host() const {
    return port == (scheme == "http" ? "80" : "443") ? name : name + ":" + port;
  }
  [[nodiscard]] bool is_loopback() const {
    return name == "localhost" || name == "[::1]" ||
           (name.starts_with("127.") && name.find_first_not_of("0123456789.") == name.npos);
  }

  Status check_allowed(const std::vector<std::string>& insecure) const {
    if (scheme == "https") return {};
    if (scheme != "http") return invalid("the registry gave a URL of the scheme " + quote(scheme));
    for (const std::string& entry : insecure) {
      if (entry == host() || entry == name + ":" + port) return {};
    }
    return invalid("the registry leads to " + quote(host()) +
                   " over plain HTTP, and that is not in `insecure` under [images]");
  }
};

struct Http::Transfer {
  Request& request;
  CURL* easy;
  Response response;
  std::uint64_t seen = 0;  // of this answer's body
  bool cut = false;
  Status taken;

  // False ends the transfer.
  bool take_body(std::string_view data) {
    libcurl().easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &response.status);
    const std::uint64_t start = std::exchange(seen, seen + data.size());
    if (!response.ok() || !request.sink) {
      response.body += data;
      cut = seen > (response.ok() ? request.most : kLargestErrorPage);
      return !cut;
    }
    // A server that does not resume sends it all again.
    if (response.status == 200) {
      data.remove_prefix(std::min<std::uint64_t>(data.size(), request.received - start));
    }
    taken = request.sink(data);
    request.received += data.size();
    cut = request.received > request.most;
    return taken && !cut;
  }

  void take_header(std::string_view line) {
    constexpr std::string_view kChallenge = "www-authenticate:";
    if (to_lower(line.substr(0, kChallenge.size())) == kChallenge &&
        response.challenges.size() < 8) {
      response.challenges.emplace_back(trim(line.substr(kChallenge.size())));
    }
  }
};

std::string url_encoded(std::string_view text) {
  std::string encoded;
  for (const char& c : text) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                       c == '-' || c == '.' || c == '_';
    encoded += plain ? std::string(1, c) : "%" + to_hex({&c, 1});
  }
  return encoded;
}

Result<std::unique_ptr<Http>> Http::open(const Host& host, Proceed proceed) {
  SBX_TRY(libcurl().check());
  std::unique_ptr<Http> http(new Http(host, std::move(proceed)));
  http->roots_ = SBX_TRY(further_roots(host.ca_file));
  // libcurl's own default is a path of the machine that built it, which for a wheel is not this
  // one.
  http->roots_ += system_roots();
  if (libcurl().started) http->multi_ = libcurl().multi_init();
  if (http->multi_ == nullptr) return Error{Code::System, "libcurl could not be started"};
  return http;
}

Http::~Http() {
  if (multi_ != nullptr) libcurl().multi_cleanup(multi_);
}

Result<Response> Http::send(Request& request) {
  deadline_ = monotonic_now() + kMostStalls * host_.settings.stall_timeout;
  for (int tries = 1;; ++tries) {
    const std::uint64_t before = request.received;
    Result<Response> response = follow(request);
    const bool transient = response ? response->status == 429 || response->status >= 500
                                    : response.error().step == kTransient;
    // A large layer may break many times, and still arrive.
    if (request.received - before > (1 << 20)) tries = 1;
    if (!transient || tries == kMostTries) return response;
    const double asked = response ? response->retry_after : 0;
    if (asked > kLongestPause) return response;
    const double pause = std::max(asked, kFirstPause * (1 << (tries - 1)));
    SBX_TRY(pause_for(pause, proceed_));
    deadline_ += pause;
  }
}

Result<Response> Http::follow(Request& request) {
  Address address = SBX_TRY(Address::parse(request.url));
  const std::string origin = address.origin();
  for (int hops = 0; hops <= kMostRedirects; ++hops) {
    SBX_TRY(address.check_allowed(host_.settings.insecure));
    Response response = SBX_TRY(transfer(request, address, address.origin() == origin));
    if (response.location.empty()) return response;
    address = SBX_TRY(Address::parse(response.location));
  }
  return Error{Code::System, address.host() + ": too many redirects"};
}

Result<Response> Http::transfer(Request& request, const Address& address, bool same_origin) {
  const Libcurl& lib = libcurl();
  CurlList headers;
  CurlList pins;
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::unique_ptr<CURL, void (*)(CURL*)> easy(lib.easy_init(), lib.easy_cleanup);
  if (!easy) return system_error("start a transfer", {}, ENOMEM);
  Transfer state{request, easy.get(), {.host = address.host(), .redirected = !same_origin}};
  bool all_set = true;
  const auto set = [&](CURLoption option, auto value) {
    all_set &= libcurl().easy_setopt(easy.get(), option, value) == CURLE_OK;
  };

  if (!request.accept.empty()) headers.add("Accept: " + request.accept);
  if (request.received > 0) headers.add("Range: bytes=" + std::to_string(request.received) + "-");
  if (same_origin && !request.authorization.empty()) {
    headers.add("Authorization: " + request.authorization);
  }
  if (same_origin && !request.form.empty()) set(CURLOPT_POSTFIELDS, request.form.c_str());
  set(CURLOPT_URL, address.url.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_USERAGENT, "statesandbox");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_OPENSOCKETFUNCTION, &open_connection);
  set(CURLOPT_CLOSESOCKETFUNCTION, &close_connection);
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_ERRORBUFFER, detail.data());
  curl_blob roots{roots_.data(), roots_.size(), CURL_BLOB_NOCOPY};
  if (!roots_.empty()) set(CURLOPT_CAINFO_BLOB, &roots);

  // As for sandboxes: a pinned name is dialled directly, and proxy variables are ignored.
  const auto pin = host_.hosts.find(address.name);
  if (pin != host_.hosts.end()) pins.add("::" + pin->second + ":");
  const bool direct = host_.proxy.empty() || pin != host_.hosts.end() || address.is_loopback();
  set(CURLOPT_CONNECT_TO, pins.get());
  set(CURLOPT_PROXY, direct ? "" : host_.proxy.c_str());
  set(CURLOPT_NOPROXY, "");
  set(CURLOPT_HTTPPROXYTUNNEL, direct ? 0L : 1L);
  CurlList proxy_headers;
  if (!direct && !host_.proxy_credentials.empty()) {
    proxy_headers.add("Proxy-Authorization: Basic " + to_base64(host_.proxy_credentials));
    set(CURLOPT_PROXYHEADER, proxy_headers.get());
  }

  set(CURLOPT_WRITEDATA, &state);
  set(
      CURLOPT_WRITEFUNCTION, +[](char* data, std::size_t, std::size_t size, void* to) {
        return static_cast<Transfer*>(to)->take_body({data, size}) ? size : 0;
      });
  set(CURLOPT_HEADERDATA, &state);
  set(
      CURLOPT_HEADERFUNCTION, +[](char* data, std::size_t, std::size_t size, void* to) {
        static_cast<Transfer*>(to)->take_header({data, size});
        return size;
      });
  if (!all_set) return Error{Code::Unsupported, "images need libcurl 7.77 or later, with TLS"};

  lib.multi_add_handle(multi_, easy.get());
  const Result<int> code = perform(state);
  lib.multi_remove_handle(multi_, easy.get());
  SBX_TRY(code);
  SBX_TRY(state.taken);
  if (*code != CURLE_OK && !state.cut) {
    const char* why = detail[0] != 0 ? detail.data() : lib.easy_strerror(CURLcode(*code));
    if (*code == CURLE_OPERATION_TIMEDOUT) why = "it stalled (`stall_timeout` under [images])";
    return transfer_error(*code, address.host() + (direct ? "" : " through upstream_proxy"), why);
  }
  char* location = nullptr;
  curl_off_t retry_after = 0;
  lib.easy_getinfo(easy.get(), CURLINFO_RESPONSE_CODE, &state.response.status);
  lib.easy_getinfo(easy.get(), CURLINFO_REDIRECT_URL, &location);
  lib.easy_getinfo(easy.get(), CURLINFO_RETRY_AFTER, &retry_after);
  if (location != nullptr) state.response.location = location;
  state.response.retry_after = static_cast<double>(retry_after);
  return std::move(state.response);
}

// Gives libcurl's code.
Result<int> Http::perform(Transfer& transfer) {
  const Libcurl& lib = libcurl();
  std::uint64_t mark = 0;
  for (double marked = monotonic_now();; lib.multi_poll(multi_, nullptr, 0, 25, nullptr)) {
    SBX_TRY(proceed_());
    int count = 0;
    if (lib.multi_perform(multi_, &count) != CURLM_OK) return int{CURLE_FAILED_INIT};
    if (const CURLMsg* done = lib.multi_info_read(multi_, &count)) return int{done->data.result};
    if (transfer.seen - mark >= kLeastProgress) {
      mark = transfer.seen;
      marked = monotonic_now();
      const std::uint64_t come = transfer.request.received + transfer.response.body.size();
      if (marked > deadline_ + static_cast<double>(come) / kLeastRate) {
        return Error{
            Code::Timeout,
            transfer.response.host +
                ": it is too slow, at under 16 KiB a second (`stall_timeout` under [images])"};
      }
    } else if (monotonic_now() - marked > host_.settings.stall_timeout) {
      return int{CURLE_OPERATION_TIMEDOUT};
    }
  }
}

}  // namespace sbx::image
