// Decides which image a pool or a claim runs, and gathers the layers of its root.
#pragma once

#include <map>
#include <mutex>

#include "instance/claim.hpp"
#include "store/store.hpp"

namespace sbx::instance {

// The error's step when a claim that is in a hurry would have to pull or unpack its image.
inline constexpr const char* kImageNotReady = "image not ready";

// For any worker. All of these block.
class Roots {
 public:
  explicit Roots(Services& services);

  // What the pool's members start from; null if they have no image. Pulls at its first use.
  Result<const volumes::ImageStart*> of_pool(PoolTemplate& pool, const store::Job& job);
  // The same for a claim, which may name an image, a checkpoint of one, or neither. For the fork of
  // a sandbox with an image, it needs the parent's turn, and copies all that the fork will have.
  Result<std::optional<volumes::ImageStart>> of_claim(Claim& claim, bool in_a_hurry);
  // Of the image that a checkpoint names, with no shared layers.
  Result<volumes::ImageStack> stack_of(const control::Principal& caller,
                                       const store::ImageRef& image, const store::Job& job);

  // One of an image's layers as a tree, which all who hold it share.
  Result<std::shared_ptr<store::Tree>> tree_of(const std::string& layer);

 private:
  Result<volumes::ImageStack> stack_on(std::shared_ptr<const image::Unpacked> image);
  Result<std::optional<volumes::ImageStack>> stack_of_claim(Claim& claim,
                                                            const volumes::ImageStart* of_pool,
                                                            bool in_a_hurry);

  Services& services_;
  volumes::OwnLayers own_layers_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<store::Tree>> trees_;
};

}  // namespace sbx::instance
