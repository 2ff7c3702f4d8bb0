// Pulls an image: its layers are fetched side by side, and unpacked in order as they arrive.
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <set>

#include "base/thread.hpp"
#include "image/draft.hpp"
#include "image/registry.hpp"
#include "image/unpack.hpp"

namespace sbx::image {
namespace {

constexpr std::size_t kMostDownloads = 4;

// Its first failure sets `stopped`, which cancels all of the draft's work. So does its end.
class Downloads {
 public:
  Downloads(const Host& host, Registry& registry, Draft& draft, std::vector<Descriptor> blobs,
            std::atomic<bool>& stopped)
      : host_(host),
        registry_(registry),
        draft_(draft),
        blobs_(std::move(blobs)),
        stopped_(stopped) {
    for (const Descriptor& blob : blobs_) pending_.insert(blob.digest);
  }
  Downloads(const Downloads&) = delete;
  Downloads& operator=(const Downloads&) = delete;
  ~Downloads() {
    stopped_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

  Status start() {
    while (threads_.size() < std::min(blobs_.size(), kMostDownloads)) {
      threads_.push_back(SBX_TRY(start_thread("sbx-pull", [this] {
        const Status done = work();
        const std::lock_guard lock(mutex_);
        if (!done && outcome_) outcome_ = done;
        if (!done) stopped_ = true;
        changed_.notify_all();
      })));
    }
    return {};
  }

  Status await(const std::string& digest) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !outcome_ || !pending_.contains(digest); });
    return outcome_;
  }

  Status outcome() {
    const std::lock_guard lock(mutex_);
    return outcome_;
  }

 private:
  Status work() {
    const auto http = SBX_TRY(Http::open(host_, draft_.proceed()));
    for (std::size_t index = next_++; index < blobs_.size(); index = next_++) {
      const Descriptor& wanted = blobs_[index];
      const Descriptor got = SBX_TRY(draft_.write_blob([&](const Sink& sink) {
        return registry_.blob(*http, wanted, [&](std::string_view data) -> Status {
          SBX_TRY(sink(data));
          return draft_.meter().advance(data.size());
        });
      }));
      SBX_TRY(wanted.verify(got.digest, got.size));
      const std::lock_guard lock(mutex_);
      pending_.erase(wanted.digest);
      changed_.notify_all();
    }
    return {};
  }

  const Host& host_;
  Registry& registry_;
  Draft& draft_;
  const std::vector<Descriptor> blobs_;
  std::atomic<bool>& stopped_;
  std::atomic<std::size_t> next_ = 0;
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::string> pending_;
  Status outcome_;
};

// Each once, bottom first.
Result<std::vector<Descriptor>> missing_blobs(const Host& host, Draft& draft,
                                              const Manifest& manifest) {
  std::vector<Descriptor> missing;
  std::uint64_t total = 0;
  for (const Descriptor& layer : manifest.layers) {
    const auto listed = std::ranges::find(missing, layer.digest, &Descriptor::digest);
    if (listed != missing.end()) {
      SBX_TRY(layer.verify(layer.digest, listed->size));
    } else if (const auto stored = draft.open_blob(layer.digest)) {
      const auto size = static_cast<std::uint64_t>(SBX_TRY(stat_of(stored->get())).st_size);
      SBX_TRY(layer.verify(layer.digest, size));
    } else {
      const Status fits = check_layer_size(layer.size, host.settings);
      if (!fits) return fits.error().within("layer " + short_digest(layer.digest));
      missing.push_back(layer);
      total += layer.size;
    }
  }
  if (total > 0) SBX_TRY(host.check_space(total));
  draft.meter().expect(total);
  return missing;
}

}  // namespace

Result<Record> Store::pull(const Owner& owner, const Reference& name, const std::string& id,
                           const Puller& puller, const store::Job& job) {
  std::atomic<bool> stopped = false;
  const store::Job stoppable{job.progress,
                             [&] { return stopped || (job.cancelled && job.cancelled()); }};
  const auto draft = SBX_TRY(Draft::begin(*this, stoppable));
  Registry registry(host_, name, puller.credentials, puller.is_operator, draft->proceed());
  const auto http = SBX_TRY(Http::open(host_, draft->proceed()));
  const Manifest manifest = SBX_TRY(registry.manifest(*http));
  if (!id.empty() && manifest.config.digest != id) {
    return Error{Code::NotFound, "the name now leads to another image than " + id +
                                     ": pull that one by its digest, or import it"};
  }

  // Any registry can serve a copy of the manifest, and then be slow with the layers.
  SBX_TRY(draft->take_turn(digest_of(name.registry + " " + manifest.digest)));
  std::vector<Record> visible;
  if (auto listed = puller.visible()) visible = listed.take();
  const std::set<std::string> reusable = parts_of(visible);
  draft->reuse_only(reusable);
  // Others will run it, so a blob that came from another repository must be this one's too.
  std::erase_if(visible,
                [&](const Record& each) { return each.name.repository != name.repository; });
  const std::set<std::string> own = puller.charged ? reusable : parts_of(visible);
  std::set<std::string> named{manifest.config.digest};
  for (const Descriptor& layer : manifest.layers) named.insert(layer.digest);
  for (const std::string& digest : named) {
    if (reusable.contains(digest) && !own.contains(digest))
      SBX_TRY(registry.confirm(*http, digest));
  }
  std::string config =
      SBX_TRY(read_document(manifest.config, kLargestConfig, [&](const Descriptor& wanted) {
        const auto stored = draft->open_blob(wanted.digest);
        return stored ? read_all(stored->get(), wanted.size + 1) : registry.config(*http, wanted);
      }));
  const Contents pulled = SBX_TRY(Contents::parse(manifest, std::move(config)));
  std::vector<Descriptor> missing = SBX_TRY(missing_blobs(host_, *draft, manifest));
  Charges charges;
  if (puller.charged) {
    for (const Descriptor& layer : manifest.layers) charges[layer.digest] = layer.size;
    SBX_TRY(owner.check_room(total_of(charges)));
  }

  Downloads downloads(host_, registry, *draft, std::move(missing), stopped);
  draft->expect_unpacking(pulled);
  SBX_TRY(downloads.start());
  const Status unpacked = draft->unpack(
      pulled, [&](std::size_t index) { return downloads.await(manifest.layers[index].digest); });
  // A download that failed has cancelled the unpacking.
  SBX_TRY(downloads.outcome());
  if (!unpacked) return unpacked.error();
  return draft->publish(owner, pulled,
                        {.name = name, .charges = std::move(charges), .pulled = true});
}

}  // namespace sbx::image
