#include "instance/roots.hpp"

#include <algorithm>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "instance/checkpoints.hpp"
#include "instance/images.hpp"
#include "instance/shared_layers.hpp"
#include "instance/snapshots.hpp"
#include "isolation/root.hpp"

namespace sbx::instance {
namespace {

using volumes::ImageStack;
using volumes::ImageStart;

// `covered` says that a directory or a workspace is to be mounted at the workdir.
Result<ImageStart> start_on(ImageStack stack, const config::SandboxSettings& settings,
                            bool covered) {
  SBX_TRY(settings.check_fit(true));
  const image::Image& image = stack.image->image;
  std::string user = settings.user.empty() ? image.user : settings.user;
  if (user.empty() || user.starts_with(':')) user.insert(0, "root");
  std::string workdir = settings.workdir;
  if (!settings.has_workdir && !image.workdir.empty()) {
    const std::string own = normal_path(image.workdir);
    if (isolation::is_kernel_path(own))
      return invalid("the image's WorkingDir " + quote(own) +
                     " is the sandbox's own: give a `workdir`");
    if (own != "/" || !covered) workdir = own;
  }
  if (workdir == "/" && covered) return invalid(R"(workdir: nothing can be mounted at "/")");
  return ImageStart{std::move(stack), std::move(user), std::move(workdir),
                    limits::Limiter::most_processes(settings.limits)};
}

WantedImage::Pull pull_named(const std::string& name) {
  using enum WantedImage::Pull;
  return name == "always" ? Always : name == "never" ? Never : Missing;
}

}  // namespace

Roots::Roots(Services& services)
    : services_(services),
      own_layers_(services.state.scratch(), services.config.network.range.resolver().number(),
                  *services.launcher, services.cleaners) {}

Result<ImageStack> Roots::stack_on(std::shared_ptr<const image::Unpacked> image) {
  volumes::OwnLayer own = SBX_TRY(own_layers_.of(*image));
  return ImageStack{std::move(image), std::move(own)};
}

Result<const ImageStart*> Roots::of_pool(PoolTemplate& pool, const store::Job& job) {
  const config::PoolConfig& config = pool.config;
  const auto find = [&]() -> Status {
    const auto tenant = services_.checkpoints->operators_tenant();
    store::Outline outline;
    if (!config.checkpoint.empty()) {
      outline = SBX_TRY(
          SBX_TRY(services_.checkpoints->store_of(*tenant))->outline(config.checkpoint, job));
    }
    const store::ImageRef& saved = outline.image;
    if (config.image.empty() && saved.id.empty()) return config.settings.check_fit(false);
    ImageStack stack = SBX_TRY(stack_on(SBX_TRY(services_.images->obtain(
        nullptr,
        config.image.empty() ? WantedImage{saved.name, saved.id} : WantedImage{config.image},
        job))));
    if (!config.checkpoint.empty()) {
      SBX_TRY(store::check_same_image(saved, {stack.image->image.id, stack.image->image.name}));
      SBX_TRY(outline.check_fit({store::kRoot}, config.settings.limits.disk));
      stack.shared = {
          SBX_TRY(root_of_checkpoint(services_, *tenant, config.checkpoint, outline, stack, job))};
    }
    pool.image = SBX_TRY(start_on(std::move(stack), config.settings, false));
    return {};
  };
  if (config.may_have_image() && !pool.found_image) {
    const std::lock_guard lock(pool.finding_image);
    if (!pool.found_image) SBX_TRY(find());
    pool.found_image = true;
  }
  return pool.image ? &*pool.image : nullptr;
}

Result<std::optional<ImageStack>> Roots::stack_of_claim(Claim& claim, const ImageStart* of_pool,
                                                        bool in_a_hurry) {
  const config::ClaimOptions& options = claim.options;
  const store::Job job = job_for(claim.reply, claim.abandoned, "pull");
  if (claim.files && claim.files->parent) {
    if (claim.files->parent->volumes().image() != nullptr)
      return std::optional(SBX_TRY(stack_for_fork(claim)));
    if (of_pool == nullptr) return std::optional<ImageStack>();
    return invalid("a sandbox without an image cannot fork into a pool that has one");
  }
  const control::Tenant& tenant = claim.caller->tenant();
  store::Outline outline;
  if (!options.checkpoint.empty()) {
    outline =
        SBX_TRY(SBX_TRY(services_.checkpoints->store_of(tenant))->outline(options.checkpoint, job));
  }
  const store::ImageRef& saved = outline.image;

  ImageStack stack;
  // Whoever may use a pool may use its image.
  if (options.image.empty() && of_pool != nullptr &&
      (saved.id.empty() || saved.id == of_pool->stack.image->image.id)) {
    stack = of_pool->stack;
  } else if (options.image.empty() && saved.id.empty()) {
    return std::optional<ImageStack>();
  } else {
    WantedImage wanted =
        options.image.empty() ? WantedImage{saved.name, saved.id} : WantedImage{options.image};
    wanted.pull = pull_named(options.pull);
    auto image = SBX_TRY(in_a_hurry ? services_.images->find(claim.caller.get(), wanted)
                                    : services_.images->obtain(claim.caller.get(), wanted, job));
    if (!image) return Error{Code::NotFound, "the image is not ready", 0, kImageNotReady};
    stack = SBX_TRY(stack_on(std::move(image)));
  }
  if (options.checkpoint.empty()) return std::optional(std::move(stack));
  SBX_TRY(store::check_same_image(saved, {stack.image->image.id, stack.image->image.name}));
  SBX_TRY(outline.check_fit({store::kRoot, store::kWorkspace}, options.settings.limits.disk));
  claim.files->has_workspace = std::ranges::count(outline.trees, store::kWorkspace) != 0;
  stack.shared = {SBX_TRY(root_of_checkpoint(services_, tenant, options.checkpoint, outline, stack,
                                             job_for(claim.reply, claim.abandoned, "restore")))};
  return std::optional(std::move(stack));
}

Result<std::optional<ImageStart>> Roots::of_claim(Claim& claim, bool in_a_hurry) {
  const config::ClaimOptions& options = claim.options;
  PoolTemplate& pool = *claim.pool;
  const bool needs_pools = options.image.empty() && pool.config.may_have_image();
  if (needs_pools && in_a_hurry && !pool.found_image)
    return Error{Code::NotFound, "the image is not ready", 0, kImageNotReady};
  const ImageStart* pools =
      needs_pools ? SBX_TRY(of_pool(pool, job_for(claim.reply, claim.abandoned, "pull"))) : nullptr;
  auto stack = SBX_TRY(stack_of_claim(claim, pools, in_a_hurry));
  if (stack && !options.workspace.empty() && (claim.files->parent || !options.checkpoint.empty()) &&
      !claim.files->has_workspace) {
    return invalid(
        "workspace: it would hide the files that the workdir is to start with, since those are in "
        "the image's root: `commit` them, and claim that image");
  }
  if (stack)
    return std::optional(
        SBX_TRY(start_on(std::move(*stack), options.settings, claim.covers_workdir())));
  SBX_TRY(options.settings.check_fit(false));
  return std::optional<ImageStart>();
}

Result<ImageStack> Roots::stack_of(const control::Principal& caller, const store::ImageRef& image,
                                   const store::Job& job) {
  return stack_on(SBX_TRY(services_.images->obtain(&caller, {image.name, image.id}, job)));
}

Result<std::shared_ptr<store::Tree>> Roots::tree_of(const std::string& layer) {
  const std::lock_guard lock(mutex_);
  std::erase_if(trees_, [](const auto& known) { return known.second.expired(); });
  if (auto known = trees_[layer].lock()) return known;
  store::Access access = layer_access(services_);
  access.immutable = true;
  auto tree = std::make_shared<store::Tree>(SBX_TRY(open_at(AT_FDCWD, layer, O_PATH | O_DIRECTORY)),
                                            std::move(access));
  trees_[layer] = tree;
  return tree;
}

}  // namespace sbx::instance
