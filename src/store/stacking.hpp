// Spares writing a whole root as a layer, where one that is written already is much like it: the
// new layer then holds only the difference, and is stacked on that one.
#pragma once

#include <deque>

#include "store/source.hpp"

namespace sbx::store {

// For the writing of one layer. The two layers together show just what the whole one would, but
// for the size and link count of a directory that both have.
class Stacking {
 public:
  // An immutable layer that holds a whole root as a checkpoint does, and so no opaque directory.
  struct Base {
    Tree* tree;
    std::uint64_t disk;
  };
  // Gets the index of the base to stack on, if any will do, and by how much the two layers take
  // more disk than the whole one would. No base is used after that.
  using Chosen = std::function<void(std::optional<std::size_t> base, std::uint64_t waste)>;

  // The bases are tried in order. `image` is like Place::image.
  Stacking(std::vector<Base> bases, int image, Chosen chosen)
      : bases_(std::move(bases)), image_(image), chosen_(std::move(chosen)) {}

  // What to write into a tree with this access: `whole`, or a part of it that lasts as long as this
  // object. It takes a Turn on each base.
  Result<Source> reduce(Source whole, const Access& access, Meter& meter);

 private:
  std::vector<Base> bases_;
  int image_;
  Chosen chosen_;
  std::deque<MergedDirectory> directories_;
};

}  // namespace sbx::store
