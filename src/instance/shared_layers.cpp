#include "instance/shared_layers.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "instance/checkpoints.hpp"
#include "instance/snapshots.hpp"
#include "store/layers.hpp"
#include "store/stacking.hpp"

namespace sbx::instance {
namespace {

using Bases = std::vector<volumes::SharedLayer>;

constexpr std::size_t kMostSharedLayers = 12;
constexpr std::uint64_t kManyEntries = 1024;
constexpr std::uint64_t kHarmlessWaste = 16 << 20;

// Whether a fork is to get one layer in place of its parent's. Each layer slows every look-up of a
// name, and files that higher ones have replaced still count against the disk limit.
bool needs_flattening(const volumes::ImageStack& stack, const store::LayerOutline& outline) {
  // It costs the same, and the next fork can then be written as a difference from this one.
  if (stack.shared.empty()) return outline.own.entries >= kManyEntries;
  std::uint64_t stacked = outline.own.data;
  for (const volumes::SharedLayer& layer : stack.shared) stacked += layer->data;
  return stack.shared.size() >= kMostSharedLayers ||
         stacked > outline.data + outline.data / 4 + kHarmlessWaste;
}

// `beneath` tells apart the layers that give the same files only on top of certain others.
volumes::Layers::Wanted wanted_layer(Services& services, const control::Tenant& tenant,
                                     const std::string& tree, bool has_image, const Digest& content,
                                     const std::string& beneath = {}) {
  store::Access access =
      tree == store::kRoot ? layer_access(services) : private_access(services, tree);
  if (has_image) access.ids = services.launcher->images().ids;
  return {
      .key = join({tenant_key(tenant), content.hex(), has_image ? "image" : "plain", beneath, tree},
                  "\n"),
      .access = std::move(access)};
}

std::string family_of(const control::Tenant& tenant, const std::string& image_id) {
  return tenant_key(tenant) + "\n" + image_id;
}

// The bases that are not chosen go at once, since the writing may need their space.
store::Stacking stacking_for(volumes::Layer& empty, Bases layers, int image) {
  std::vector<store::Stacking::Base> bases;
  for (const volumes::SharedLayer& layer : layers)
    bases.push_back({layer->tree.get(), layer->disk});
  return {std::move(bases), image,
          [&empty, layers = std::move(layers)](auto base, std::uint64_t waste) mutable {
            if (base) empty.base = layers[*base];
            empty.waste = waste;
            volumes::Layers::let_go(std::move(layers));
          }};
}

Result<volumes::Layers::Wanted> wanted_of_checkpoint(Services& services,
                                                     const control::Tenant& tenant,
                                                     const store::Outline& outline,
                                                     const std::string& tree) {
  const auto content = outline.contents.find(tree);
  if (content == outline.contents.end()) return store::corrupt("the checkpoint lacks its " + tree);
  auto wanted = wanted_layer(services, tenant, tree, !outline.image.id.empty(), content->second,
                             outline.image.id);
  wanted.bytes = outline.data;
  return wanted;
}

}  // namespace

Result<volumes::SharedLayer> layer_of_checkpoint(Services& services, const control::Tenant& tenant,
                                                 const std::string& id,
                                                 const store::Outline& outline,
                                                 const std::string& tree, const store::Job& job) {
  const auto store = SBX_TRY(services.checkpoints->store_of(tenant));
  auto wanted = SBX_TRY(wanted_of_checkpoint(services, tenant, outline, tree));
  return services.layers->get(std::move(wanted), [&](const volumes::Layer& empty) {
    return store->restore(id, {{{tree, tree, empty.tree}}}, {.fresh = true, .only = {tree}}, job);
  });
}

Result<volumes::SharedLayer> root_of_checkpoint(Services& services, const control::Tenant& tenant,
                                                const std::string& id,
                                                const store::Outline& outline,
                                                const volumes::ImageStack& stack,
                                                const store::Job& job, std::uint64_t freed) {
  const auto store = SBX_TRY(services.checkpoints->store_of(tenant));
  auto wanted = SBX_TRY(wanted_of_checkpoint(services, tenant, outline, store::kRoot));
  const std::string family = wanted.family = family_of(tenant, outline.image.id);
  return services.layers->get(std::move(wanted), [&](volumes::Layer& empty) -> Status {
    Bases bases = services.layers->bases_of(family);
    const Fd image = bases.empty() ? Fd() : SBX_TRY(services.launcher->mount_layers(stack.base()));
    store::Stacking stacking = stacking_for(empty, std::move(bases), image.get());
    const store::Files files{.places = {{store::kRoot, "/", empty.tree}}, .image = outline.image};
    const store::RestoreOptions options{
        .fresh = true, .only = {store::kRoot}, .freed = freed, .stacking = &stacking};
    return services.launcher->as_owner([&] { return store->restore(id, files, options, job); });
  });
}

Result<std::map<std::string, volumes::SharedLayer>> layers_of_parent(
    const Claim& claim, const std::vector<std::string>& trees) {
  Sandbox& parent = *claim.files->parent;
  Services& services = parent.services();
  const store::Job job = job_for(claim.reply, claim.abandoned, "fork");
  const image::Image* image = parent.volumes().image();
  std::map<std::string, volumes::SharedLayer> layers;
  std::uint64_t data = 0;
  const auto copy = [&](const store::Files& files, const store::Place& place) -> Status {
    store::LayerOutline outline;
    SBX_TRY(parent.as_owner([&]() -> Status {
      outline = SBX_TRY(store::outline_layer(files, place, job));
      return {};
    }));
    data += outline.data;
    SBX_TRY(store::Outline{.data = data}.check_fit({}, claim.options.settings.limits.disk));
    const bool flatten =
        place.name == store::kRoot && needs_flattening(parent.volumes().stack(), outline);
    const std::string beneath = place.name == store::kRoot && !flatten
                                    ? parent.volumes().stack().lowers().front()
                                : image != nullptr ? image->id
                                                   : "";
    if (flatten) claim.files->flattened = true;
    auto wanted = wanted_layer(services, claim.caller->tenant(), place.name, image != nullptr,
                               outline.content, beneath);
    wanted.bytes = flatten ? outline.data : outline.own.data;
    if (flatten) wanted.family = family_of(claim.caller->tenant(), image->id);
    const auto fill = [&, family = wanted.family](volumes::Layer& empty) -> Status {
      const bool may_stack = flatten && place.below.empty();
      store::Stacking stacking =
          stacking_for(empty, may_stack ? services.layers->bases_of(family) : Bases(), place.image);
      return parent.as_owner(
          [&] { return store::copy_layer(files, place, *empty.tree, flatten, job, &stacking); });
    };
    layers[place.name] = SBX_TRY(services.layers->get(std::move(wanted), fill));
    return {};
  };
  const auto copy_all = [&](const store::Files& files) -> Status {
    for (const store::Place& place : files.places) {
      if (std::ranges::count(trees, place.name) != 0) SBX_TRY(copy(files, place));
    }
    return {};
  };
  const Status copied = while_frozen(parent, copy_all, claim.files->include);
  if (copied) return layers;
  return parent.close_reason() != nullptr ? parent.closed_error() : copied.error();
}

Result<volumes::ImageStack> stack_for_fork(Claim& claim) {
  StoredFiles& files = *claim.files;
  if (!files.with_home)
    return invalid("home: an image's home is part of its root, which a fork takes whole");
  auto layers = SBX_TRY(layers_of_parent(claim, tree_names(*files.parent)));
  volumes::ImageStack stack = files.parent->volumes().stack();
  if (files.flattened) stack.shared.clear();
  stack.shared.push_back(layers.at(store::kRoot));
  files.parents_workspace = layers[store::kWorkspace];
  files.has_workspace = files.parents_workspace != nullptr;
  return stack;
}

}  // namespace sbx::instance
