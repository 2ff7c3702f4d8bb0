// An image in the making. Its blobs and layers gather in the runtime's scratch directory, and enter
// the store only once they are whole and durable, so a failure or a kill leaves nothing there.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "image/store.hpp"
#include "image/tar_reader.hpp"
#include "image/unpack.hpp"

namespace sbx::image {

// It holds off gc while it lives. `write_blob` is for any thread.
class Draft {
 public:
  static Result<std::unique_ptr<Draft>> begin(Store& store, const store::Job& job);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  store::Meter& meter() { return meter_; }
  [[nodiscard]] const Proceed& proceed() const { return proceed_; }
  // Waits until no other draft, in any process, is working on the image of that digest.
  Status take_turn(const std::string& digest);
  // From now on the store seems to hold only these blobs, by digest, and layers, by key.
  void reuse_only(std::set<std::string> parts) { reusable_ = std::move(parts); }
  // All of its blobs come out of an archive of this size, which so bounds their expansion too.
  void set_archive_size(std::uint64_t size) { archive_size_ = size; }
  [[nodiscard]] std::uint64_t archive_size() const { return archive_size_; }
  // A file with no name, which is never published.
  [[nodiscard]] Result<Fd> temporary_file() const;

  // Keeps all that `produce` gives to its sink, under its own digest.
  Result<Descriptor> write_blob(const std::function<Status(const Sink&)>& produce);
  Result<Descriptor> write_blob(std::string_view bytes);
  // From the draft, or else the store.
  [[nodiscard]] Result<Fd> open_blob(const std::string& digest) const;

  // Adds the layers that the store lacks to the meter's total.
  void expect_unpacking(const Contents& contents);
  // Unpacks those layers, bottom first. `await` returns once the blob of that index is there.
  Status unpack(const Contents& contents, const std::function<Status(std::size_t)>& await = {});

  Status move_into_store();
  // Moves it into the store, and then names it. The record needs only its name, its layers'
  // charges and `pulled`.
  Result<Record> publish(const Owner& owner, const Contents& contents, Record record);

 private:
  Draft(Store& store, const store::Job& job) : store_(store), host_(store.host_), meter_(job) {}
  [[nodiscard]] std::string blob_path(const std::string& digest) const;
  [[nodiscard]] bool may_reuse(const std::string& part) const {
    return !reusable_ || reusable_->contains(part);
  }
  [[nodiscard]] bool is_stored(const std::string& key) const;
  Status unpack_layer(const Contents& contents, std::size_t index,
                      const std::vector<std::string>& lowers, const std::string& folder);

  Store& store_;
  const Host& host_;
  store::Meter meter_;
  const Proceed proceed_ = [this] { return meter_.proceed(); };
  std::optional<Lock> store_lock_;
  std::optional<Lock> turn_;
  std::optional<std::set<std::string>> reusable_;
  std::uint64_t archive_size_ = UINT64_MAX;
  Expansion expansion_;
  std::string path_;
  std::vector<std::string> keys_;  // of the layers that it has begun, bottom first
};

// The OCI media type of a layer, by the first bytes of its blob.
std::string layer_type_of(int blob);

}  // namespace sbx::image
