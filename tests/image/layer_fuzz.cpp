// Whatever a layer holds, nothing may appear beside the root that it is applied to.
#include <cstdlib>
#include <filesystem>

#include "base/tree.hpp"
#include "image/unpack.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sbx;
  // Checksums are mended, or hardly a changed header would be read.
  std::string tar(reinterpret_cast<const char*>(data), size);
  for (std::size_t at = 0; at + image::kTarBlock <= size; at += image::kTarBlock) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    unsigned sum = 0;
    for (const char byte : tar.substr(at, image::kTarBlock))
      sum += static_cast<unsigned char>(byte);
    for (std::size_t digit = 6; digit-- > 0; sum >>= 3) {
      tar[at + 148 + digit] = static_cast<char>('0' + (sum & 7));
    }
  }

  std::string top = std::filesystem::temp_directory_path() / "sbx-fuzz-XXXXXX";
  if (::mkdtemp(top.data()) == nullptr || !make_directories(AT_FDCWD, top + "/root")) std::abort();
  const image::Host host{
      .scratch = top, .settings = {.max_layer_size = 1 << 20}, .ids = {::geteuid()}};
  image::Expansion expansion{size};
  std::string_view left = tar;
  (void)image::apply_tar(
      host, [&] { return std::exchange(left, {}); },
      open_at(AT_FDCWD, top + "/root", O_PATH)->get(), expansion, [] { return Status(); });
  if (!remove_tree(AT_FDCWD, top + "/root") || ::rmdir(top.c_str()) != 0) std::abort();
  return 0;
}
