#include "base/fields.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace sbx {
namespace {

// A whole number, even one written as 4.0.
std::optional<std::int64_t> whole_number(const Json& value) {
  if (!value.is_number()) return std::nullopt;
  const auto number = value.get<double>();
  if (number != std::floor(number) || std::abs(number) >= 0x1p63) return std::nullopt;
  return value.get<std::int64_t>();
}

}  // namespace

Fields::Fields(const Json& object, const KeyLines* lines, std::string path)
    : object_(object), lines_(lines), path_(std::move(path)) {
  if (!object.is_object() && !object.is_null()) expected("", "a table of keys", object);
}

const Json* Fields::raw(const std::string& key) {
  known_.push_back(key);
  const auto found = object_.find(key);
  return found == object_.end() ? nullptr : &*found;
}

const Json* Fields::present(const std::string& key) {
  const Json* found = raw(key);
  return found != nullptr && !found->is_null() ? found : nullptr;
}

void Fields::require(const std::string& key) {
  if (present(key) == nullptr) fail(key, "is required");
}

std::string Fields::path_of(const std::string& key) const {
  return path_.empty() || key.empty() ? path_ + key : path_ + "." + key;
}

std::string Fields::line_of(const std::string& key) const {
  if (lines_ == nullptr) return {};
  // What has no line of its own, such as a missing key, takes its parent's.
  for (std::string path = path_of(key);;) {
    const auto line = lines_->find(path);
    if (line != lines_->end()) return "line " + std::to_string(line->second) + ": ";
    const std::size_t cut = path.find_last_of(".[");
    if (cut == std::string::npos) return {};
    path.resize(cut);
  }
}

bool Fields::fail(const std::string& key, const std::string& problem) {
  const std::string path = to_utf8(path_of(key));
  if (!fault_) fault_ = invalid(line_of(key) + (path.empty() ? "" : path + ": ") + problem);
  return false;
}

bool Fields::expected(const std::string& key, const std::string& what, const Json& found) {
  const std::string shown = found.is_structured() ? std::string("an ") + found.type_name()
                            : found.is_string()   ? quote(found.get<std::string>())
                                                  : dump_json(found);
  return fail(key, "expected " + what + ", not " + shown);
}

bool Fields::flag(const std::string& key, bool& value) {
  const Json* found = present(key);
  if (found == nullptr) return false;
  if (!found->is_boolean()) return expected(key, "true or false", *found);
  value = found->get<bool>();
  return true;
}

bool Fields::text_of(const std::string& key, const Json& found, std::string& value) {
  auto bytes = bytes_from_json(found);
  if (!bytes) return expected(key, "text", found);
  if (bytes->find('\0') != std::string::npos) return fail(key, "contains a NUL character");
  value = std::move(*bytes);
  return true;
}

bool Fields::text(const std::string& key, std::string& value) {
  const Json* found = present(key);
  return found != nullptr && text_of(key, *found, value);
}

bool Fields::texts(const std::string& key, std::vector<std::string>& value) {
  const Json* found = present(key);
  if (found == nullptr) return false;
  if (!found->is_array()) return expected(key, "a list", *found);
  value.clear();
  return std::ranges::all_of(
      *found, [&](const Json& item) { return text_of(key, item, value.emplace_back()); });
}

bool Fields::text_map(const std::string& key, std::map<std::string, std::string>& value) {
  const Json* found = present(key);
  if (found == nullptr) return false;
  if (!found->is_object()) return expected(key, "a table of names and text", *found);
  for (auto item = found->begin(); item != found->end(); ++item) {
    if (item.key().find('\0') != std::string::npos) return fail(key, "a name contains a NUL");
    if (!text_of(key + "." + item.key(), *item, value[item.key()])) return false;
  }
  return true;
}

bool Fields::choice(const std::string& key, std::string& value,
                    const std::vector<std::string>& among) {
  if (!text(key, value)) return false;
  return std::ranges::find(among, value) != among.end() ||
         fail(key, quote(value) + " is not one of: " + join(among, ", "));
}

bool Fields::integer(const std::string& key, std::int64_t& value, std::int64_t least,
                     std::int64_t most) {
  const Json* found = present(key);
  if (found == nullptr) return false;
  const auto whole = whole_number(*found);
  if (!whole || *whole < least || *whole > most) {
    return expected(key,
                    "a whole number from " + std::to_string(least) + " to " + std::to_string(most),
                    *found);
  }
  value = *whole;
  return true;
}

bool Fields::count(const std::string& key, std::optional<std::uint64_t>& value) {
  const Json* found = raw(key);
  if (found == nullptr) return false;
  value.reset();
  // TOML has no null, so a file spells it "none".
  if (found->is_null() || *found == "none") return true;
  const auto whole = whole_number(*found);
  if (!whole || *whole < 1) return expected(key, "a whole number above zero, or none", *found);
  value = static_cast<std::uint64_t>(*whole);
  return true;
}

bool Fields::size(const std::string& key, std::optional<std::uint64_t>& value) {
  const Json* found = raw(key);
  if (found == nullptr || !found->is_string() || *found == "none") return count(key, value);
  const auto bytes = parse_size(found->get_ref<const std::string&>());
  if (!bytes) return fail(key, bytes.error().message);
  value = *bytes;
  return true;
}

bool Fields::number(const std::string& key, std::optional<double>& value, bool zero_allowed) {
  const Json* found = raw(key);
  if (found == nullptr) return false;
  value.reset();
  if (found->is_null() || *found == "none") return true;
  const double given = found->is_number() ? found->get<double>() : -1;
  if (!std::isfinite(given) || given < 0 || (given == 0 && !zero_allowed)) {
    return expected(key, zero_allowed ? "a number, or none" : "a number above zero, or none",
                    *found);
  }
  value = given;
  return true;
}

bool Fields::amount(const std::string& key, std::optional<double>& value) {
  return number(key, value, false);
}

bool Fields::wait(const std::string& key, std::optional<double>& value) {
  return number(key, value, true);
}

void Fields::nested(const std::string& key, const Json& found, const Reader& read) {
  Fields inner(found, lines_, path_of(key));
  read(inner);
  const Status status = inner.finish();
  if (!status && !fault_) fault_ = status.error();
}

void Fields::object(const std::string& key, const Reader& read) {
  if (const Json* found = present(key)) nested(key, *found, read);
}

void Fields::objects(const std::string& key, const Reader& read) {
  const Json* found = present(key);
  if (found == nullptr || (!found->is_array() && !expected(key, "a list", *found))) return;
  for (std::size_t i = 0; i < found->size(); ++i) {
    nested(key + "[" + std::to_string(i) + "]", (*found)[i], read);
  }
}

void Fields::named_objects(const std::string& key,
                           const std::function<void(const std::string&, Fields&)>& read) {
  const Json* found = present(key);
  if (found == nullptr || (!found->is_object() && !expected(key, "a table", *found))) return;
  for (auto item = found->begin(); item != found->end(); ++item) {
    nested(key + "." + item.key(), *item, [&](Fields& inner) { read(item.key(), inner); });
  }
}

std::vector<std::string> Fields::keys_read_by(const Reader& read) {
  const Json nothing;
  Fields fields(nothing);
  read(fields);
  return fields.known_;
}

Status Fields::finish() const {
  // A misspelt key comes first, because it is what makes a required one look missing.
  for (auto item = object_.begin(); object_.is_object() && item != object_.end(); ++item) {
    if (std::ranges::find(known_, item.key()) != known_.end()) continue;
    std::string message = line_of(item.key()) + "unknown key " + quote(item.key());
    if (!path_.empty()) message += " in " + to_utf8(path_);
    const std::string hint = hint_ != nullptr ? hint_(item.key()) : "";
    if (!hint.empty()) message += "; " + hint;
    if (!known_.empty() && (hint.empty() || nearest(item.key(), known_)))
      message += "; " + suggest("key", item.key(), known_);
    return invalid(std::move(message));
  }
  if (fault_) return *fault_;
  return {};
}

}  // namespace sbx
