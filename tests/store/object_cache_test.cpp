#include "store/rig.hpp"

namespace sbx::test {
namespace {

TEST_CASE_FIXTURE(Rig, "restores that are expected together read the packs once") {
  write("file", noise(300'000, 1));
  const auto checkpoint = save();
  const auto restores = [&] {
    const Rig other;
    return store->restore(checkpoint.id, other.files, {}) && other.read("file") == read("file");
  };
  auto first = store->expect_restore(checkpoint.id);
  auto second = store->expect_restore(checkpoint.id);
  REQUIRE(restores());
  first.reset();
  must(empty_directory(must(open_at(state.fd(), "packs", O_RDONLY)).get()));
  CHECK(restores());
  second.reset();
  CHECK_FALSE(restores());
}

}  // namespace
}  // namespace sbx::test
