// Looks up single entries in the image beneath a root, which is too large to survey.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/model.hpp"

namespace sbx::store {

// No link is followed. `dir` is what open_directory gave.
class ImageView {
 public:
  ImageView(Fd top, const IdMap& ids) : files_(std::move(top), {.ids = ids}) {}

  // An empty descriptor if the image has no directory there.
  [[nodiscard]] Result<Fd> open_directory(std::span<const std::string_view> path) const;
  // Sorted.
  static Result<std::vector<std::string>> names(int dir);
  // Nothing if there is no such entry.
  [[nodiscard]] Result<std::optional<Type>> type(int dir, const std::string& name) const;
  // Without an address. Nothing for a stray, too.
  [[nodiscard]] Result<std::optional<Entry>> entry(int dir, const std::string& name) const;
  [[nodiscard]] Result<std::string> read(int dir, const Entry& file) const;
  // Gives a file its address.
  Status hash(int dir, Entry& file, Meter& meter) const;

 private:
  Model files_;
};

}  // namespace sbx::store
