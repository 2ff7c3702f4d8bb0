// Reads a place as one tree: for a root, the layers above the image, merged as overlayfs would.
//
// The result depends only on what the layers show, and not on how they divide it. It has no opaque
// directory, and a deletion for just those names of the image that are hidden. A directory is
// entered only if several layers have it, if marks lie below it, or if it hides one of the image's.
// Any other is taken whole, with the address that its layer remembers.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>

#include "store/image_view.hpp"
#include "store/source.hpp"

namespace sbx::store {

// It holds a Turn on each of the place's trees. Its errors name the place.
class Merge {
 public:
  // Upper is the place's own tree alone. It keeps its opaque directories, and has a deletion for
  // just those names that it hides in the layers beneath it or in the image.
  enum class Of : std::uint8_t { AllLayers, Upper };

  // `target` is a tree that the caller is to write meanwhile. Its turn is taken with the others.
  Merge(Place place, Meter& meter, Of what = Of::AllLayers, Tree* target = nullptr);

  // Reads no file. It comes before all else.
  Status survey(const Scope& scope, const Writers& writers);
  // Gives every entry its address, and `writer` all that the store lacks.
  Status digest(Writer* writer);
  // For the place's trees: see Turn.
  void succeed();
  Turn& turn_on(Tree& tree) { return turns_.on(tree); }

  [[nodiscard]] const Item& top() const { return top_; }
  // After a digest.
  [[nodiscard]] const Totals& totals() const;
  [[nodiscard]] Result<LinkGroups> links() const;
  [[nodiscard]] Result<Source> source() const;
  [[nodiscard]] Model& upper() const { return *layers_.front(); }
  // Null if the place has none.
  [[nodiscard]] const ImageView* image() const { return image_.get(); }

 private:
  // An entry of one layer.
  struct Part {
    Node* node;
    Model* model;
  };
  struct Pending {
    MergedDirectory* merged;
    std::vector<Part> parts;  // the directories that show here, top first
    bool hides_image;
    bool in_image;  // the image has a directory here
  };

  Status survey_layers(const Scope& scope, const Writers& writers);
  Status merge_layers();
  Status merge_directory(const Pending& directory);
  Status merge_name(const Pending& directory, int image_dir, std::span<const Part> parts);
  Status digest_layers(Writer* writer);

  Place place_;
  Meter& meter_;
  Of what_;
  Turns turns_;
  std::vector<Model*> layers_;  // top first
  std::unique_ptr<ImageView> image_;
  Item top_;
  std::deque<MergedDirectory> merged_;  // parents first
  std::deque<Pending> pending_;
  std::map<Model*, std::vector<Node*>> whole_;  // what is taken as its layer has it
};

// Fails unless a surveyed tree is empty and has marks, so that a layer can be written there.
Status check_new_layer(Model& model);

// The outcome, with the place's path before an error's message.
template <class T>
Result<T> within_place(const Place& place, Result<T> outcome) {
  if (outcome || outcome.error().code == Code::Cancelled) return outcome;
  return outcome.error().within(place.path);
}

}  // namespace sbx::store
