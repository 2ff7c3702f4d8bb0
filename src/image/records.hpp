// The names that one tenant has given to images: a small file for each. See docs/images.md.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "image/reference.hpp"

namespace sbx::image {

// Sizes, by digest.
using Charges = std::map<std::string, std::uint64_t>;
std::uint64_t total_of(const Charges& charges);

struct Record {
  Reference name;
  std::string id;
  std::string digest;
  Charges charges;      // the blobs that count against the tenant's `storage`
  bool pulled = false;  // as against imported or committed
  // Once its name is deleted or replaced, it is found only by its id, until gc.
  bool listed = true;

  [[nodiscard]] std::string encode() const;
};

// For any thread and process. Whoever changes them holds Store::lock, and then a lock on `path`.
class Records {
 public:
  // Of "tenants/NAME" in the state directory, or the like.
  explicit Records(const std::string& tenant_directory) : path_(tenant_directory + "/images") {}
  [[nodiscard]] const std::string& path() const { return path_; }

  // Among the listed ones.
  [[nodiscard]] Result<std::optional<Record>> find(const Reference& name) const;
  [[nodiscard]] Result<std::vector<Record>> all() const;
  // Of all, with each blob once.
  [[nodiscard]] Result<Charges> charges() const;

  // `draft` is the path of a file that holds the record, durably.
  Status put(const Record& record, const std::string& draft) const;
  Status unlist(const Record& record) const;
  Status drop(const Record& record) const;

 private:
  [[nodiscard]] std::string file_of(const Record& record, bool listed) const;

  std::string path_;
};

// Makes a file, or a directory's list of names, durable.
Status sync_path(const std::string& path);

}  // namespace sbx::image
