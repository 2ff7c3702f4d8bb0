// A tree to restore from or to compare with: one in the store, or a live one.
#pragma once

#include "store/model.hpp"

namespace sbx::store {

struct MergedDirectory;

// An entry of a source.
struct Item {
  Entry entry;
  // In a live tree, unless it is a deletion: its node, in the highest layer that has it.
  Node* node = nullptr;
  Model* model = nullptr;
  MergedDirectory* merged = nullptr;  // if the node's children are not its entries
  bool opaque = false;                // to be written with that mark
  bool of_image = false;  // it lies beneath a root, and only an ImageView can list or read it

  [[nodiscard]] bool hashed() const { return node == nullptr || merged != nullptr || node->hashed; }
};

// A directory as several layers, or one with marks, make it up. See merge.hpp.
struct MergedDirectory {
  std::vector<Item> items;  // by name
  Digest address;
  Totals totals;
  std::uint64_t text_bytes = 0;
};

// Opens the files of a live tree, and keeps the last one's directory open for the next.
class FileOpener {
 public:
  Result<Fd> open(const Item& file);

 private:
  const Node* directory_ = nullptr;
  Fd fd_;
};

class Source {
 public:
  Source(Reader& reader, const SavedTree& tree)
      : reader_(&reader), top_{tree.top}, links_(tree.links) {}
  // With `marked`, opaque directories are listed as such.
  Source(Item top, LinkGroups links, bool marked = false)
      : top_(std::move(top)), links_(std::move(links)), marked_(marked) {}
  // Of a tree that has been surveyed.
  static Result<Source> of(Model& model) {
    return Source({model.top().entry, &model.top(), &model}, SBX_TRY(link_groups(model.top())));
  }

  // From now on it gives its entries as a tree with this access would hold them.
  void fit_to(const Access& access);
  // The same with only these entries at its top, among and below which is no hard link.
  [[nodiscard]] Source part(MergedDirectory& top) const;

  [[nodiscard]] const Item& top() const { return top_; }
  [[nodiscard]] const LinkGroups& links() const { return links_; }
  [[nodiscard]] Result<std::vector<Item>> list(const Item& directory) const;
  [[nodiscard]] Result<std::string> read(const Item& file) const;
  // Fills an empty file, and says whether its bytes are surely those of the item's address.
  Result<bool> fill(int fd, const Item& file, FileOpener& opener, Meter& meter,
                    DiskShare& space) const;

 private:
  void fit(Entry& entry) const;
  Status fill_from_store(int fd, const Entry& file, Meter& meter, DiskShare& space) const;

  Reader* reader_ = nullptr;
  Item top_;
  LinkGroups links_;
  bool marked_ = false;
  bool keeps_owners_ = true;
  bool keeps_attributes_ = true;
  bool keeps_deletions_ = true;
};

// The chunks of a stored file.
Result<std::vector<Extent>> extents_of(Reader& reader, const Entry& file);

}  // namespace sbx::store
