// A tree to restore from or to compare with: one in the store, or a live one.
#pragma once

#include "store/model.hpp"

namespace sbx::store {

struct Item {
  Entry entry;
  const Node* node = nullptr;  // in a live tree

  [[nodiscard]] bool hashed() const { return node == nullptr || node->hashed; }
};

class Source {
 public:
  Source(Reader& reader, const SavedTree& tree)
      : reader_(&reader), top_{tree.top}, links_(tree.links) {}
  // Of a tree that has been surveyed.
  static Result<Source> of(Model& model) {
    return Source(model, SBX_TRY(link_groups(model.top())));
  }

  [[nodiscard]] const Item& top() const { return top_; }
  [[nodiscard]] const LinkGroups& links() const { return links_; }
  [[nodiscard]] Result<std::vector<Item>> list(const Item& directory) const;
  // Fills an empty file, and says whether its bytes are surely those of the item's address. `dir`
  // starts empty, and is kept between calls for the files of one directory.
  Result<bool> fill(int fd, const Item& file, Fd& dir, Meter& meter) const;

 private:
  Source(Model& model, LinkGroups links)
      : model_(&model), top_{model.top().entry, &model.top()}, links_(std::move(links)) {}
  Status fill_from_store(int fd, const Entry& file, Meter& meter) const;

  Reader* reader_ = nullptr;
  Model* model_ = nullptr;
  Item top_;
  LinkGroups links_;
};

// The chunks of a stored file.
Result<std::vector<Extent>> extents_of(Reader& reader, const Entry& file);

}  // namespace sbx::store
