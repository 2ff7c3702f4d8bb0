#include "store/merge.hpp"

#include <algorithm>

#include "store/copy_up.hpp"

namespace sbx::store {
namespace {

// A stray is never stored, but it still hides what lies beneath it.
bool is_gone(const Node& node) {
  return node.entry.type == Type::Deleted || node.entry.type == Type::Stray;
}

Item deletion_of(std::string name) { return {{std::move(name), Type::Deleted}}; }

// Takes in what a digest has found.
void refresh(Item& item) {
  if (item.node != nullptr) item.entry = item.node->entry;
  if (item.merged != nullptr) item.entry.address = item.merged->address;
}

std::set<Tree*> trees_of(const Place& place, Tree* target) {
  std::set<Tree*> trees{place.tree.get()};
  for (const auto& tree : place.below) trees.insert(tree.get());
  if (target != nullptr) trees.insert(target);
  return trees;
}

}  // namespace

Merge::Merge(Place place, Meter& meter, Of what, Tree* target)
    : place_(std::move(place)), meter_(meter), what_(what), turns_(trees_of(place_, target)) {
  layers_.push_back(&*turns_.on(*place_.tree));
  for (auto tree = place_.below.rbegin(); tree != place_.below.rend(); ++tree) {
    layers_.push_back(&*turns_.on(**tree));
  }
}

void Merge::succeed() {
  turns_.on(*place_.tree).succeed();
  for (const auto& tree : place_.below) turns_.on(*tree).succeed();
}

Status Merge::survey(const Scope& scope, const Writers& writers) {
  SBX_TRY(within_place(place_, survey_layers(scope, writers)));
  return within_place(place_, merge_layers());
}

Status Merge::survey_layers(const Scope& scope, const Writers& writers) {
  const std::vector<Model*> below(layers_.begin() + 1, layers_.end());
  for (Model* layer : below) SBX_TRY(layer->survey({}, {}, meter_));
  SBX_TRY(upper().survey(scope, writers, meter_));
  if (place_.merged < 0) {
    if (renamed_directories(upper()).empty()) return {};
    return Error{Code::Internal, "a renamed directory cannot be read without its overlay"};
  }
  if (!SBX_TRY(copy_up_borrowed(place_, upper(), below, meter_))) return {};
  SBX_TRY(upper().survey(scope, writers, meter_));
  for (Node* directory : renamed_directories(upper())) directory->renamed = false;
  return {};
}

Status Merge::merge_layers() {
  top_ = {upper().top().entry, &upper().top(), &upper()};
  if (layers_.size() == 1 && upper().access.marks == Access::Marks::None) {
    whole_[&upper()] = {top_.node};
    return {};
  }
  if (place_.image >= 0) {
    image_ = std::make_unique<ImageView>(SBX_TRY(duplicate(place_.image)),
                                         upper().access.ids.value_or(IdMap()));
  }
  top_.merged = &merged_.emplace_back();
  Pending& first = pending_.emplace_back(Pending{top_.merged, {}, false, image_ != nullptr});
  for (Model* layer : layers_) first.parts.push_back({&layer->top(), layer});
  for (; !pending_.empty(); pending_.pop_front()) {
    const Pending& directory = pending_.front();
    const Status done = merge_directory(directory);
    if (!done) return at_node(*directory.parts.front().node, done.error());
    SBX_TRY(meter_.proceed());
  }
  return {};
}

Status Merge::merge_directory(const Pending& directory) {
  const auto name_of = [](const Part& part) -> const std::string& { return part.node->entry.name; };
  std::vector<Part> parts;
  for (const auto& [node, model] : directory.parts) {
    const auto sorted = std::ssize(parts);
    for (const auto& child : node->children) parts.push_back({child.get(), model});
    std::ranges::inplace_merge(parts, parts.begin() + sorted, {}, name_of);
  }
  Fd image_dir;
  if (directory.in_image) {
    image_dir = SBX_TRY(image_->open_directory(directory.parts.front().node->names()));
  }
  std::vector<std::string> hidden;
  if (image_dir && directory.hides_image && what_ == Of::AllLayers) {
    hidden = SBX_TRY(ImageView::names(image_dir.get()));
  }
  std::vector<Item>& items = directory.merged->items;
  auto next_hidden = hidden.begin();
  for (auto first = parts.begin(); first != parts.end();) {
    const std::string& name = name_of(*first);
    const auto last =
        std::find_if(first, parts.end(), [&](const Part& part) { return name_of(part) != name; });
    for (; next_hidden != hidden.end() && *next_hidden <= name; ++next_hidden) {
      if (*next_hidden != name) items.push_back(deletion_of(*next_hidden));
    }
    SBX_TRY(merge_name(directory, image_dir.get(), {first, last}));
    first = last;
  }
  for (; next_hidden != hidden.end(); ++next_hidden) items.push_back(deletion_of(*next_hidden));
  return {};
}

// `parts` are the layers' entries of one name, top first.
Status Merge::merge_name(const Pending& directory, int image_dir, std::span<const Part> parts) {
  Node& node = *parts.front().node;
  Model* model = parts.front().model;
  const bool upper_only = what_ == Of::Upper;
  if (upper_only && model != &upper()) return {};
  const auto type_in_image = [&]() -> Result<std::optional<Type>> {
    if (image_dir < 0) return std::optional<Type>();
    return image_->type(image_dir, node.entry.name);
  };
  std::vector<Item>& items = directory.merged->items;
  if (is_gone(node)) {
    // With nothing beneath it, a whiteout would show in a listing of its directory.
    bool needed = false;
    if (upper_only && parts.size() > 1) {
      needed = !is_gone(*parts[1].node);
    } else if (!upper_only || !directory.hides_image) {
      needed = SBX_TRY(type_in_image()).has_value();
    }
    if (needed) items.push_back(deletion_of(node.entry.name));
    return {};
  }

  Item& item = items.emplace_back(Item{node.entry, &node, model});
  if (node.is_directory()) {
    Pending below{nullptr, {}, directory.hides_image, false};
    for (const Part& part : parts) {
      if (part.node->is_directory()) below.parts.push_back(part);
      if (part.node->is_directory() && !part.node->opaque) continue;
      below.hides_image = true;
      break;
    }
    const bool mixed =
        node.holds_marks || node.holds_strays || (!upper_only && below.parts.size() > 1);
    if (mixed || (!upper_only && below.hides_image)) {
      below.in_image = SBX_TRY(type_in_image()) == Type::Directory;
    }
    if (mixed || below.in_image) {
      item.merged = below.merged = &merged_.emplace_back();
      pending_.push_back(std::move(below));
      return {};
    }
  }
  whole_[model].push_back(&node);
  return {};
}

Status Merge::digest(Writer* writer) { return within_place(place_, digest_layers(writer)); }

Status Merge::digest_layers(Writer* writer) {
  for (const auto& [model, nodes] : whole_) SBX_TRY(model->digest(nodes, writer, meter_));
  std::string listing;
  for (auto directory = merged_.rbegin(); directory != merged_.rend(); ++directory) {
    listing.clear();
    for (Item& item : directory->items) {
      refresh(item);
      if (item.entry.type == Type::Stray) continue;
      append_entry(listing, item.entry);
      const auto add = [&](const auto& below) {
        directory->totals.add(item.entry, below.totals);
        directory->text_bytes += item.entry.text_bytes() + below.text_bytes;
      };
      if (item.merged != nullptr) {
        add(*item.merged);
      } else if (item.node != nullptr) {
        add(*item.node);
      } else {
        directory->totals.add(item.entry, {});
      }
    }
    if (directory->text_bytes > kMostText) return too_much_text();
    directory->address = address_of(Kind::Listing, listing);
    if (writer != nullptr) SBX_TRY(writer->put(Kind::Listing, directory->address, listing));
  }
  refresh(top_);
  return check_limits(totals());
}

const Totals& Merge::totals() const {
  return top_.merged != nullptr ? top_.merged->totals : top_.node->totals;
}

// A name that a higher layer hides is not among these nodes, and so has left its group.
Result<LinkGroups> Merge::links() const {
  std::vector<Node*> tops;
  for (const auto& [model, nodes] : whole_) tops.insert(tops.end(), nodes.begin(), nodes.end());
  return within_place(place_, link_groups(tops));
}

Result<Source> Merge::source() const { return Source(top_, SBX_TRY(links()), what_ == Of::Upper); }

Status check_new_layer(Model& model) {
  if (model.access.marks != Access::Marks::None && model.top().children.empty()) return {};
  return invalid("a root can be written only into a new, empty layer");
}

}  // namespace sbx::store
