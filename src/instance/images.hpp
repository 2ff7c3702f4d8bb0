// The image store as each tenant sees it: its own images, and the operator's that it may use.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "control/control.hpp"
#include "image/store.hpp"

namespace sbx::instance {

struct Services;

// The step of the Busy error for a tenant that has its most pulls under way.
inline constexpr const char* kTooManyPulls = "pulls";

struct WantedImage {
  enum class Pull : std::uint8_t { Missing, Always, Never };

  std::string name;  // with `id`, only where to pull it from if it is missing
  std::string id;
  Pull pull = Pull::Missing;
};

// For any thread. All of these block. A null caller is the operator, as for a pool's image. An
// image is Forbidden unless it is the caller's tenant's own, or matches that tenant's `images`;
// such a refusal has been logged.
class Images {
 public:
  using Changes = std::function<Status(const store::ChangeVisitor&)>;

  Images(Services& services, control::Control& control);

  // Quick: it uses no network and unpacks nothing. Null if `obtain` is needed.
  Result<std::shared_ptr<const image::Unpacked>> find(const control::Principal* caller,
                                                      const WantedImage& wanted);
  // Pulls and unpacks as needed. A real pull is audited as "images.pull".
  Result<std::shared_ptr<const image::Unpacked>> obtain(const control::Principal* caller,
                                                        const WantedImage& wanted,
                                                        const store::Job& job);
  // `base` plus one layer of what `changes` feeds, as the tenant's own image.
  Result<image::Image> commit(const control::Tenant& tenant, const image::Unpacked& base,
                              const std::string& name, const Changes& changes,
                              const image::Description& description, const store::Job& job);
  // What is left of the tenant's `storage` for checkpoints, after its own images.
  Result<std::optional<std::uint64_t>> checkpoint_quota(const control::Tenant& tenant);

  // The calls on the runtime. Of these only `pull` logs its own outcome.
  Result<image::Image> pull(const control::Principal& caller, const image::Reference& name,
                            std::optional<image::Credentials> credentials, const store::Job& job);
  Result<image::Image> import_from(const control::Tenant& tenant, const image::Reference& name,
                                   const std::string& path, const store::Job& job);
  Result<image::Image> create(const control::Tenant& tenant, const image::Reference& name,
                              const store::Job& job);
  // Sorted by name.
  Result<std::vector<image::Image>> list(const control::Tenant& tenant);
  // Also by id, which finds an image whose name has been deleted or given to another.
  Result<image::Record> get(const control::Attempt& attempt, const image::Reference& name);
  // Returns the bytes freed. A token's call drops only its own tenant's deleted images.
  Result<std::uint64_t> collect(const control::Principal& caller, const store::Job& job);
  image::Store& store() { return store_; }

 private:
  using Found = Result<std::optional<image::Record>>;
  [[nodiscard]] control::Attempt claim_by(const control::Principal* caller) const;
  [[nodiscard]] bool may_use_image(const control::Tenant& tenant,
                                   const image::Reference& name) const;
  [[nodiscard]] Result<std::vector<image::Record>> visible_records(
      const control::Tenant& tenant) const;
  Status admit(const control::Attempt& attempt, const image::Reference& name);
  Found find_by_name(const control::Attempt& attempt, const image::Reference& name, bool pulling);
  Found find_by_id(const control::Tenant& tenant, const WantedImage& wanted);
  Found find_record(const control::Attempt& attempt, const WantedImage& wanted);
  Result<image::Record> pull_record(const control::Principal& caller, const image::Reference& name,
                                    const std::string& id,
                                    std::optional<image::Credentials> credentials,
                                    const store::Job& job);
  // Busy if the tenant has too many under way.
  Result<image::Record> pull_counted(const control::Tenant& tenant,
                                     const std::function<Result<image::Record>()>& pull);
  Result<image::Owner> owner_for(const control::Tenant& tenant);

  Services& services_;
  control::Control& control_;
  image::Store store_;
  std::mutex mutex_;
  std::map<std::string, int> pulls_;  // under way, by tenant
};

}  // namespace sbx::instance
