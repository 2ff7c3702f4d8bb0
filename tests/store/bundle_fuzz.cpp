// Reads the input as a bundle. No mutation gets past the checksums that way, so it is also read as
// bare objects (a kind, a one-byte length, the bytes), which are then given true addresses. In an
// object, "@" and a digit stand for the address of an earlier object.
#include <cstdlib>

#include "base/fd.hpp"
#include "store/bundle.hpp"
#include "store/bytes.hpp"

namespace {

using namespace sbx;
using namespace sbx::store;

void read_as_bundle(std::string_view bytes) {
  const Job job;
  Meter meter(job);
  const auto file = make_memory_file("bundle", bytes);
  if (!file) std::abort();
  const auto bundle = read_bundle(file->get(), meter, [](auto&, auto) { return Status(); });
  if (bundle && !check_limits(bundle->manifest.totals)) std::abort();
}

std::string with_true_addresses(std::string_view bytes) {
  std::vector<Digest> addresses;
  std::string records;
  for (Decoder in(bytes); in.more();) {
    const auto kind = static_cast<Kind>(in.fixed(1));
    std::string object;
    for (Decoder body(in.take(in.fixed(1))); body.more();) {
      const std::string_view byte = body.take(1);
      const std::size_t index = byte == "@" ? body.fixed(1) - '0' : SIZE_MAX;
      object += index < addresses.size() ? addresses[index].view() : byte;
    }
    addresses.push_back(address_of(kind, object));
    records.insert(kind == Kind::Manifest ? 0 : records.size(),
                   make_record(kind, addresses.back(), object));
  }
  return encode_bundle_header({}) + records;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  read_as_bundle(bytes);
  read_as_bundle(with_true_addresses(bytes));
  return 0;
}
