// Values that a sandbox can have sent to some hosts, and cannot read.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "net/allowlist.hpp"

namespace sbx {
class Fields;
}

namespace sbx::net {

struct Secret {
  std::string value;               // for no message, listing or log
  std::vector<std::string> hosts;  // as they were given
  Allowlist scope;                 // the same, parsed
  std::string header;              // to set on every request, or empty
  std::string placeholder;         // what the sandbox has in the value's place
};

class Secrets {
 public:
  static constexpr std::size_t kMost = 64;
  static constexpr std::size_t kLongestValue = 16384;

  // Reads `secrets` among a claim's other options. Each gets a new placeholder.
  void read(Fields& options);
  // So that programs and files that hold one of `earlier`'s placeholders go on working.
  void keep_placeholders(const Secrets& earlier);
  // InvalidArgument if one is for a host that `allow` lacks.
  [[nodiscard]] Status check_within(const Allowlist& allow) const;

  [[nodiscard]] bool empty() const { return by_name_.empty(); }
  // `name` is canonical.
  [[nodiscard]] bool any_for(std::string_view name, std::uint16_t port) const;
  [[nodiscard]] const std::map<std::string, Secret>& by_name() const { return by_name_; }

 private:
  void read_one(const std::string& name, Fields& fields);

  std::map<std::string, Secret> by_name_;
};

}  // namespace sbx::net
