// The root of a sandbox that runs an image: one overlay, which a restore replaces.
#include <cstdio>

#include "base/json.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "volumes/overlay_directory.hpp"
#include "volumes/volumes.hpp"

namespace sbx::volumes {
namespace {

isolation::Mount root_mount(const std::string& overlay, const ImageStack& stack) {
  return {isolation::Mount::Kind::Layered, overlay, "/", true, 0, 0, stack.lowers()};
}

bool borrows_programs(const image::Image& image) {
  constexpr const char* kLabel = "statesandbox.host-programs";
  if (image.config.find(kLabel) == std::string::npos) return false;
  const auto config = parse_json(image.config);
  return config && config->contains("Labels") && config->at("Labels").contains(kLabel);
}

}  // namespace

void Volumes::use_image(ImageStart start) {
  image_ = start.stack.image->image;
  directories_ = Directories::beside_image(scratch_, start.workdir);
  warnings_.clear();
  const std::string name = start.user.substr(0, start.user.find(':'));
  if (!host_.launcher.images().ids.has_others() && name != "root" && name != "0") {
    warnings_.push_back("commands for the user " + quote(start.user) +
                        " run as root, since this host has only one id for a sandbox: "
                        "`statesandbox doctor` says how to get more");
  }
  if (borrows_programs(*image_)) {
    if (host_.lends_programs && !root_.has_rootfs()) {
      borrowed_programs_ = isolation::system_mounts();
    } else {
      warnings_.push_back("the image " + quote(image_->name) +
                          " has no programs of its own: to lend it the host's, set `host_image` "
                          "under [images], and use a pool without `rootfs`");
    }
  }
  start_ = std::move(start);
}

std::string Volumes::overlay() const { return scratch_ + "/root-" + std::to_string(restores_); }

isolation::Recipe Volumes::describe_image() {
  isolation::Recipe recipe = root_.image_recipe;
  recipe.image = {root_mount(overlay(), stack()), start_.processes, start_.workdir, start_.user};
  recipe.mounts = mounts_ = arrange(pool_mounts());
  return recipe;
}

Result<std::function<void()>> Volumes::replace_root(int daemon, std::vector<SharedLayer> shared) {
  link::Launcher& launcher = host_.launcher;
  // Out of the scratch directory, where it would count against the disk limit.
  const std::string doomed = host_.state.scratch() + "/old-" + SBX_TRY(random_hex(8));
  const std::string before = overlay();
  // Whoever holds it last waits for the unmount, which must not be the launcher.
  const auto old_root = std::make_shared<Fd>(SBX_TRY(launcher.open_mount(daemon, "/")));

  ImageStack next{stack().image, stack().own, std::move(shared)};
  ++restores_;
  isolation::Changes changes{
      .mounts = mounts_, .switches = root_.recipe.switches, .has_image = true};
  changes.mounts.insert(changes.mounts.begin(), root_mount(overlay(), next));
  Status replaced = make_overlay_directory(overlay(), next.lowers().front(), launcher);
  if (replaced) replaced = launcher.attach(daemon, changes);
  if (!replaced) {
    (void)launcher.remove_tree(overlay());
    --restores_;
    return replaced.error();
  }
  const bool moved = ::rename(before.c_str(), doomed.c_str()) == 0;
  return std::function<void()>([&launcher, old_root, path = moved ? doomed : before,
                                layers = std::exchange(start_.stack, std::move(next))] {
    old_root->reset();
    (void)launcher.remove_tree(path);
  });
}

}  // namespace sbx::volumes
