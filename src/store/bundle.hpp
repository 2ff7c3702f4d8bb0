// One checkpoint as one file, and the checks that make a stranger's safe to take in.
#pragma once

#include <optional>
#include <unordered_map>

#include "store/job.hpp"
#include "store/record.hpp"

namespace sbx::store {

struct BundleHeader {
  double created = 0;
  std::optional<std::string> label;
};
std::string encode_bundle_header(const BundleHeader& header);

// Takes a bundle's objects in order: the manifest, then each other one after all it refers to.
class BundleChecker {
 public:
  explicit BundleChecker(std::uint64_t bundle_size);
  Status add(const Object& object);
  // The manifest, once everything that it says has proved true.
  Result<Manifest> finish();

 private:
  struct Known {
    Kind kind;
    Totals totals;  // for a file's content, `size` is where it ends
    // Of link targets and attributes at any depth, which a restore holds in memory.
    std::uint64_t text_bytes = 0;
    bool deletes = false;  // at any depth
  };
  Status check_expansion(const Totals& totals) const;
  Result<Totals> totals_of(Kind kind, const Digest& address) const;
  Result<Totals> add_extents(std::string_view bytes) const;
  Status add_listing(const Object& object, Known& known);
  Status check_links(const SavedTree& tree) const;

  std::uint64_t bundle_size_;
  std::uint64_t unpacked_ = 0;
  std::uint64_t listed_ = 0;
  std::uint64_t described_ = 0;
  std::uint64_t text_bytes_ = 0;  // of each listing once
  std::optional<Manifest> manifest_;
  std::unordered_map<Digest, Known, DigestHash> known_;
  std::unordered_map<Digest, std::vector<Entry>, DigestHash> listings_;  // if there are hard links
};

struct Bundle {
  BundleHeader header;
  Manifest manifest;
};
// Hands each checked record but the manifest's to `keep`. They count only if the call succeeds.
Result<Bundle> read_bundle(int fd, Meter& meter,
                           const std::function<Status(const Digest&, std::string_view)>& keep);

}  // namespace sbx::store
