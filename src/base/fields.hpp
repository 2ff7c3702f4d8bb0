// Strict reading of a JSON object: configuration, claim options, a method's arguments.
//
//   Fields fields(json);
//   fields.text("name", name);      // an absent key leaves the variable at its default
//   fields.size("memory", memory);
//   SBX_TRY(fields.finish());       // the first fault, or a key that nothing asked for
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/result.hpp"

namespace sbx {

// The line of each key in a file, by its path: "pools.default.min", "policy.rules[0].name".
using KeyLines = std::map<std::string, int>;

class Fields {
 public:
  // Null counts as an empty object. `object` and `lines` must outlive this.
  explicit Fields(const Json& object, const KeyLines* lines = nullptr, std::string path = {});

  // Each says whether it set `value`. Null means "none" to an optional, and is like an absent key
  // to anything else. No text may hold NUL, and no size, time or amount may be zero.
  bool flag(const std::string& key, bool& value);
  bool text(const std::string& key, std::string& value);
  bool texts(const std::string& key, std::vector<std::string>& value);
  bool text_map(const std::string& key, std::map<std::string, std::string>& value);  // merges
  bool choice(const std::string& key, std::string& value, const std::vector<std::string>& among);
  bool integer(const std::string& key, std::int64_t& value, std::int64_t least, std::int64_t most);
  bool count(const std::string& key, std::optional<std::uint64_t>& value);
  bool size(const std::string& key, std::optional<std::uint64_t>& value);
  bool amount(const std::string& key, std::optional<double>& value);  // seconds, or any rate
  bool wait(const std::string& key, std::optional<double>& value);    // seconds; zero polls

  // `read` gets a nested object, each object of an array, or each named object of an object.
  using Reader = std::function<void(Fields&)>;
  void object(const std::string& key, const Reader& read);
  void objects(const std::string& key, const Reader& read);
  void named_objects(const std::string& key,
                     const std::function<void(const std::string&, Fields&)>& read);

  // The value as it stands, or nullptr.
  const Json* raw(const std::string& key);
  // Fails unless the key is there, and not null.
  void require(const std::string& key);
  // Records a fault as `line 3: pools.default.min: problem`. Returns false.
  bool fail(const std::string& key, const std::string& problem);

  // For the error that `finish` gives an unknown key: says where such a key belongs, or nothing.
  using KeyHint = std::string (*)(const std::string& key);
  void explain_with(KeyHint hint) { hint_ = hint; }
  // The keys that `read` asks for.
  static std::vector<std::string> keys_read_by(const Reader& read);

  Status finish() const;

 private:
  const Json* present(const std::string& key);
  bool expected(const std::string& key, const std::string& what, const Json& found);
  bool text_of(const std::string& key, const Json& found, std::string& value);
  bool number(const std::string& key, std::optional<double>& value, bool zero_allowed);
  void nested(const std::string& key, const Json& found, const Reader& read);
  [[nodiscard]] std::string path_of(const std::string& key) const;
  [[nodiscard]] std::string line_of(const std::string& key) const;

  const Json& object_;
  const KeyLines* lines_;
  std::string path_;
  std::vector<std::string> known_;
  std::optional<Error> fault_;
  KeyHint hint_ = nullptr;
};

}  // namespace sbx
