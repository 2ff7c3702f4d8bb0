// The image store as each tenant sees it: its own images, and the operator's that it may use.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "control/principal.hpp"
#include "image/image.hpp"
#include "store/job.hpp"

namespace sbx::store {
struct ChangedEntry;
}

namespace sbx::instance {

struct Services;

struct WantedImage {
  enum class Pull : std::uint8_t { Missing, Always, Never };

  std::string name;  // with `id`, only where to pull it from if it is missing
  std::string id;
  Pull pull = Pull::Missing;
};

// For any thread. All of these block. A null caller is the operator, as for a pool's image. An
// image is Forbidden unless it is the caller's tenant's own, or matches that tenant's `images`.
class Images {
 public:
  // Calls its argument, a store::ChangeVisitor, for each change.
  using Changes = std::function<Status(const std::function<Status(const store::ChangedEntry&)>&)>;

  explicit Images(Services& services);
  ~Images();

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
                              const store::Job& job);
  // What is left of the tenant's `storage` for checkpoints, after its own images.
  Result<std::optional<std::uint64_t>> checkpoint_quota(const control::Tenant& tenant);

 private:
  Services& services_;
};

}  // namespace sbx::instance
