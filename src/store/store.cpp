#include "store/store.hpp"

#include <algorithm>
#include <list>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "store/checkpoints.hpp"
#include "store/merge.hpp"
#include "store/restorer.hpp"
#include "store/stacking.hpp"

namespace sbx::store {
namespace {

// Turns are taken in the order of the places' names, so that two calls cannot wait for each other.
std::vector<Place> by_name(std::vector<Place> places) {
  std::ranges::sort(places, {}, &Place::name);
  return places;
}

const Place* find_place(const Files& files, const std::string& name) {
  const auto found = std::ranges::find(files.places, name, &Place::name);
  return found == files.places.end() ? nullptr : &*found;
}

Status check_room(std::uint64_t data, std::optional<std::uint64_t> room) {
  if (!room || data <= *room) return {};
  return Error{Code::QuotaExceeded, "the files take " + format_size(data) +
                                        ", and the sandbox's disk limit is " + format_size(*room)};
}

Outline outline_of(const Manifest& manifest) {
  Outline outline{.data = manifest.totals.data, .image = manifest.image};
  for (const SavedTree& tree : manifest.trees) {
    outline.trees.push_back(tree.name);
    outline.contents[tree.name] = tree.digest();
    outline.paths[tree.name] = tree.path;
    if (tree.name == kWorkspace) outline.exclude = tree.exclude;
    if (tree.name == kHome) outline.has_cache = !tree.include.empty();
  }
  return outline;
}

struct TreePlan {
  TreePlan(const Place& of, Model& model, Source source, bool touch, Meter& meter)
      : place(of), on_host(model.access.host), restorer(model, std::move(source), touch, meter) {}

  const Place& place;
  bool on_host;  // and so perhaps on another disk than the rest
  Restorer restorer;
};

Result<Source> read_view(Model& view, Meter& meter) {
  SBX_TRY(view.survey({}, {}, meter));
  SBX_TRY(view.digest(nullptr, meter));
  return Source::of(view);
}

std::uint64_t growth_of(const std::list<TreePlan>& plans) {
  std::int64_t growth = 0;
  for (const TreePlan& plan : plans) growth += plan.on_host ? 0 : plan.restorer.growth();
  return static_cast<std::uint64_t>(std::max<std::int64_t>(growth, 0));
}

// Puts the trees that shrink first, since the others may have the space that those give back.
Status reserve_together(std::list<TreePlan>& plans, std::uint64_t freed) {
  plans.sort(
      [](const auto& a, const auto& b) { return a.restorer.growth() < b.restorer.growth(); });
  auto spare = static_cast<std::int64_t>(freed);
  for (TreePlan& plan : plans) {
    SBX_TRY(plan.restorer.reserve_space(plan.on_host ? 0 : static_cast<std::uint64_t>(spare)));
    if (!plan.on_host) spare = std::max<std::int64_t>(0, spare - plan.restorer.growth());
  }
  return {};
}

}  // namespace

std::vector<std::string> names_of(const Files& files) {
  std::vector<std::string> names;
  names.reserve(files.places.size());
  for (const Place& place : files.places) names.push_back(place.name);
  return names;
}

Status Outline::check_fit(const std::vector<std::string>& places,
                          std::optional<std::uint64_t> room) const {
  const bool has_root = std::ranges::count(places, kRoot) > 0;
  if (has_root != (std::ranges::count(trees, kRoot) > 0)) {
    return invalid(has_root ? "the checkpoint was made without an image, and this sandbox has one"
                            : "the checkpoint was made with " + describe(image) +
                                  ", and this sandbox has no image");
  }
  for (const std::string& tree : trees) {
    if (std::ranges::count(places, tree) > 0) continue;
    return invalid("the checkpoint holds " + quote(tree) +
                   (has_root && tree == kWorkspace
                        ? " apart from its root: give this sandbox a directory or a workspace too"
                        : ", which is not among the writable paths of this sandbox's pool"));
  }
  return check_room(data, room);
}

Store::Store(std::unique_ptr<Catalogue> catalogue) : catalogue_(std::move(catalogue)) {}
Store::~Store() = default;

Result<std::shared_ptr<Store>> Store::open(const std::string& path, DiskFloor* floor) {
  return std::make_shared<Store>(SBX_TRY(Catalogue::open(path, floor)));
}

Result<std::uint64_t> Store::stored_bytes() { return SBX_TRY(catalogue_->usage()).packed; }

Result<std::uint64_t> Store::charged_bytes() { return SBX_TRY(catalogue_->usage()).charged; }

Result<Checkpoint> Store::save(const Files& files, const SaveOptions& options, const Job& job) {
  if (options.label && options.label->size() > kLongestLabel) {
    return invalid("a label has at most " + std::to_string(kLongestLabel) + " bytes");
  }
  SBX_TRY(Filter::make(options.exclude, {}));
  Meter meter(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, meter));
  const auto writer = SBX_TRY(Writer::open(*reader, options.quota));
  std::list<Merge> merges;
  Manifest manifest{.image = files.image};
  for (const Place& place : by_name(files.places)) {
    Merge& merge = merges.emplace_back(place, meter);
    const auto exclude = place.name == kWorkspace ? options.exclude : std::vector<std::string>();
    SBX_TRY(merge.survey({exclude, place.include}, files.writers));
    SBX_TRY(merge.digest(writer.get()));
    manifest.trees.push_back({place.name, place.path, merge.top().entry, SBX_TRY(merge.links()),
                              exclude, place.include});
    manifest.totals.merge(merge.totals());
  }
  SBX_TRY(check_limits(manifest.totals));
  SBX_TRY(meter.proceed());
  Checkpoint made = SBX_TRY(publish(*writer, manifest, options.label, wall_now()));
  for (Merge& merge : merges) merge.succeed();
  return made;
}

Result<Outline> Store::outline(const std::string& id, const Job& job) {
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, Meter(job)));
  return outline_of(SBX_TRY(load_manifest(*reader, id)).manifest);
}

std::shared_ptr<void> Store::expect_restore(const std::string& id) {
  const std::lock_guard lock(mutex_);
  std::erase_if(expected_, [](const auto& each) { return each.second.expired(); });
  auto expected = expected_[id].lock();
  if (!expected) {
    expected_[id] = expected = std::make_shared<Expected>();
  } else if (!expected->cache) {
    expected->cache = std::make_shared<ObjectCache>();
  }
  return expected;
}

std::shared_ptr<ObjectCache> Store::cache_for(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = expected_.find(id);
  const auto expected = found == expected_.end() ? nullptr : found->second.lock();
  return expected ? expected->cache : nullptr;
}

Status Store::restore(const std::string& id, const Files& files, const RestoreOptions& options,
                      const Job& job) {
  Meter meter(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, meter));
  reader->use_cache(cache_for(id));
  Manifest manifest = SBX_TRY(load_manifest(*reader, id)).manifest;
  std::vector<std::string> places = names_of(files);
  if (!options.only.empty()) {
    const auto left = [&](const auto& name) { return std::ranges::count(options.only, name) == 0; };
    std::erase_if(manifest.trees, [&](const SavedTree& tree) { return left(tree.name); });
    std::erase_if(places, left);
  }
  SBX_TRY(outline_of(manifest).check_fit(places, options.room));
  if (!files.image.id.empty()) SBX_TRY(check_same_image(manifest.image, files.image));

  std::list<Turn> turns;
  std::list<TreePlan> plans;
  for (const SavedTree& tree : manifest.trees) {
    const Place& place = *find_place(files, tree.name);
    Model& model = *turns.emplace_back(*place.tree);
    Scope scope{options.fresh ? std::vector<std::string>() : tree.exclude, tree.include};
    // A whole restore also removes the optional parts that the checkpoint lacks.
    if (!tree.include.empty() && model.access.only.empty()) scope.include = model.access.optional;
    SBX_TRY(within_place(place, model.survey(scope, files.writers, meter)));
    Source source(*reader, tree);
    if (tree.name == kRoot && options.root) {
      source = SBX_TRY(read_view(*turns.emplace_back(*options.root), meter));
    } else if (tree.name == kRoot) {
      SBX_TRY(check_new_layer(model));
      if (options.stacking != nullptr)
        source = SBX_TRY(options.stacking->reduce(std::move(source), model.access, meter));
    }
    TreePlan& plan = plans.emplace_back(place, model, std::move(source), options.touch, meter);
    SBX_TRY(within_place(place, plan.restorer.plan()));
  }
  if (options.admit) SBX_TRY(options.admit(growth_of(plans)));
  SBX_TRY(reserve_together(plans, options.freed));
  for (TreePlan& plan : plans) SBX_TRY(within_place(plan.place, plan.restorer.apply()));
  for (Turn& turn : turns) turn.succeed();
  return {};
}

Status copy_files(const Files& from, const Files& to, std::optional<std::uint64_t> room,
                  const Job& job) {
  Meter meter(job);
  std::uint64_t data = 0;
  for (const Place& place : to.places) {
    const Place* original = find_place(from, place.name);
    if (original == nullptr) continue;
    Turns turns({original->tree.get(), place.tree.get()});
    Turn& source = turns.on(*original->tree);
    Turn& target = turns.on(*place.tree);
    const Scope scope{.include = original->include};
    SBX_TRY(within_place(*original, source->survey(scope, from.writers, meter)));
    SBX_TRY(within_place(place, target->survey(scope, to.writers, meter)));
    // Addresses are worth working out if they can spare copying, or show that holes make it fit.
    if (!target->top().children.empty() || !check_room(data + source->top().totals.data, room)) {
      SBX_TRY(within_place(*original, source->digest(nullptr, meter)));
    }
    data += source->top().totals.data;
    SBX_TRY(check_room(data, room));
    Restorer restorer(*target, SBX_TRY(within_place(*original, Source::of(*source))), false, meter);
    SBX_TRY(within_place(place, restorer.plan()));
    SBX_TRY(restorer.reserve_space());
    SBX_TRY(within_place(place, restorer.apply()));
    source.succeed();
    target.succeed();
  }
  return {};
}

}  // namespace sbx::store
