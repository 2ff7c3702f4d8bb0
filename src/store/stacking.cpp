#include "store/stacking.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/clock.hpp"
#include "store/image_view.hpp"

namespace sbx::store {
namespace {

// The least that an entry counts for.
constexpr std::uint64_t kBlock = 4096;
// A difference may write and hide this part of its base. Past that, a new base serves better.
constexpr std::uint64_t kPartOfBase = 8;
// In seconds, for bases that other sandboxes are using. Writing the whole root is always right.
constexpr double kPatience = 0.25;

// Each step says whether a layer on the base can still show the wanted tree, within the allowance.
class Difference {
 public:
  Difference(const Source& wanted, const ImageView& image, std::uint64_t allowance, Meter& meter)
      : wanted_(wanted), image_(image), allowance_(allowance), meter_(meter) {}

  // It polls, since the caller has turns already, and this one may come before them: see Turns.
  // Nobody who has a base waits for those trees.
  Result<bool> from(Tree& base, double deadline) {
    for (;; ::usleep(200)) {
      if (Turn turn(base, std::try_to_lock); turn) return with_turn(turn);
      if (monotonic_now() > deadline) return false;
      SBX_TRY(meter_.proceed());
    }
  }

  std::deque<MergedDirectory> directories;  // the top first
  std::uint64_t waste = 0;

 private:
  struct Pair {
    Node* present;
    Item wanted;
    MergedDirectory* written;
  };

  Result<bool> with_turn(Turn& turn) {
    SBX_TRY(turn->survey({}, {}, meter_));
    SBX_TRY(turn->digest(nullptr, meter_));
    turn.succeed();
    Node& base = turn->top();
    // The names of one inode cannot lie in two layers.
    if (SBX_TRY(link_groups(base)) != wanted_.links()) return false;
    pending_.push_back({&base, wanted_.top(), &directories.emplace_back()});
    for (; !pending_.empty(); pending_.pop_front()) {
      if (!SBX_TRY(compare(pending_.front()))) return false;
      SBX_TRY(meter_.proceed());
    }
    return true;
  }

  Result<bool> compare(const Pair& pair) {
    std::vector<Item> items = SBX_TRY(wanted_.list(pair.wanted));
    auto node = pair.present->children.begin();
    const auto end = pair.present->children.end();
    for (Item& item : items) {
      for (; node != end && (*node)->entry.name < item.entry.name; ++node) {
        if (!SBX_TRY(remove(**node, *pair.written))) return false;
      }
      const bool has_it = node != end && (*node)->entry.name == item.entry.name;
      Node* present = has_it ? (node++)->get() : nullptr;
      if (present != nullptr && present->entry == item.entry) continue;
      if (!SBX_TRY(put(present, std::move(item), *pair.written))) return false;
    }
    for (; node != end; ++node) {
      if (!SBX_TRY(remove(**node, *pair.written))) return false;
    }
    return true;
  }

  // No layer can bring back what the base hides of the image.
  Result<bool> remove(Node& present, MergedDirectory& written) {
    if (SBX_TRY(type_in_image(present))) return false;
    written.items.push_back({{present.entry.name, Type::Deleted}});
    waste += kBlock;
    return hide(present);
  }

  Result<bool> put(Node* present, Item item, MergedDirectory& written) {
    const bool wants_directory = item.entry.type == Type::Directory;
    if (present != nullptr && present->is_directory() && wants_directory) {
      MergedDirectory* below = &directories.emplace_back();
      if (present->entry.address != item.entry.address) pending_.push_back({present, item, below});
      item.merged = below;
      written.items.push_back(std::move(item));
      // The new layer's own copy of it is a block, and the base's still counts.
      waste += kBlock;
      added_ += std::max(present->disk, kBlock) - kBlock;
      return fits();
    }
    if (present != nullptr) {
      if (wants_directory && SBX_TRY(type_in_image(*present)) == Type::Directory) return false;
      if (!hide(*present)) return false;
    }
    written.items.push_back(item);
    return add(std::move(item));
  }

  bool hide(Node& present) {
    if (present.totals.entries > allowance_ / kBlock || !linked_nodes({&present}).empty())
      return false;
    for (const Node* node : gather_all(present)) waste += std::max(node->disk, kBlock);
    return fits();
  }

  Result<bool> add(Item top) {
    for (std::vector<Item> items{std::move(top)}; !items.empty();) {
      const Item item = std::move(items.back());
      items.pop_back();
      added_ += std::max(std::min(item.entry.data, allowance_), kBlock);
      if (!fits()) return false;
      if (item.entry.type != Type::Directory) continue;
      std::vector<Item> below = SBX_TRY(wanted_.list(item));
      std::ranges::move(below, std::back_inserter(items));
      SBX_TRY(meter_.proceed());
    }
    return true;
  }

  [[nodiscard]] bool fits() const { return waste + added_ < allowance_; }

  [[nodiscard]] Result<std::optional<Type>> type_in_image(const Node& node) const {
    const Fd dir = SBX_TRY(image_.open_directory(node.parent->names()));
    if (!dir) return std::optional<Type>();
    return image_.type(dir.get(), node.entry.name);
  }

  const Source& wanted_;
  const ImageView& image_;
  const std::uint64_t allowance_;
  Meter& meter_;
  std::uint64_t added_ = 0;
  std::deque<Pair> pending_;
};

}  // namespace

Result<Source> Stacking::reduce(Source whole, const Access& access, Meter& meter) {
  if (bases_.empty()) return whole;
  whole.fit_to(access);
  const ImageView image(SBX_TRY(duplicate(image_)), access.ids.value_or(IdMap()));
  const double deadline = monotonic_now() + kPatience;
  for (std::size_t index = 0; index < bases_.size(); ++index) {
    Difference difference(whole, image, bases_[index].disk / kPartOfBase, meter);
    // After an error, writing the whole meets any fault of the source again, and names its path.
    const Result<bool> found = difference.from(*bases_[index].tree, deadline);
    SBX_TRY(meter.proceed());
    if (!found || !*found) continue;
    chosen_(index, difference.waste);
    directories_.swap(difference.directories);
    return whole.part(directories_.front());
  }
  chosen_(std::nullopt, 0);
  return whole;
}

}  // namespace sbx::store
