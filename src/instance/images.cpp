#include "instance/images.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "instance/checkpoints.hpp"
#include "instance/services.hpp"
#include "link/spawn.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::instance {
namespace {

using SharedImage = std::shared_ptr<const image::Unpacked>;

constexpr double kHelperPatience = 60;
// For each tenant, so that one cannot hold all of the image workers.
constexpr int kMostPulls = 2;

Result<std::string> find_on_path(const std::string& name) {
  const std::string search_path = volumes::host_variable("PATH");
  for (const std::string_view folder : split(search_path, ':')) {
    const std::string path = std::string(folder) + "/" + name;
    const bool plain = folder.starts_with('/') && name.find('/') == std::string::npos;
    if (plain && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return Error{Code::NotFound, quote(name) + " is not on the PATH"};
}

Result<std::string> run_credential_helper(const std::vector<std::string>& argv,
                                          const std::string& input, const image::Proceed& proceed) {
  std::vector<std::string> env;
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) env.emplace_back(*each);
  const Fd from = SBX_TRY(make_memory_file("input", input));
  const Fd to = SBX_TRY(own([&] { return ::memfd_create("output", MFD_CLOEXEC); }, "memfd_create"));
  const Fd process = SBX_TRY(link::spawn_program(SBX_TRY(find_on_path(argv[0])), argv,
                                                 std::move(env), {from.get(), to.get(), -1}));
  const double deadline = monotonic_now() + kHelperPatience;
  while (!wait_readable(process.get(), 0.025) && proceed() && monotonic_now() < deadline) {
  }
  link::reap_program(process.get(), 0);
  SBX_TRY(check(::lseek(to.get(), 0, SEEK_SET), "seek"));
  return read_all(to.get(), 1 << 20);
}

std::string bracketed(const std::string& host) {
  return host.find(':') == std::string::npos ? host : "[" + host + "]";
}

image::Host image_host(Services& services) {
  const net::Settings& network = services.config.network;
  link::Launcher& launcher = *services.launcher;
  image::Host host{.state = services.state.path(),
                   .scratch = services.state.scratch(),
                   .disk_floor = services.config.disk_floor.value_or(0),
                   .drop_caches = [&services] { services.checkpoints->floor().drop_caches(); },
                   .settings = services.config.images,
                   .ca_file = network.ca_file,
                   .ids = launcher.images().ids,
                   .flavour = launcher.images().flavour,
                   .as_owner = [&launcher](const auto& work) { return launcher.as_owner(work); },
                   .mount_layers =
                       [&launcher](const auto& lowers, const auto& writable) {
                         return launcher.mount_layers(lowers, writable);
                       },
                   .run_program = run_credential_helper};
  if (const auto& proxy = network.upstream_proxy) {
    host.proxy = bracketed(proxy->host) + ":" + std::to_string(proxy->port);
    host.proxy_credentials = proxy->credentials;
  }
  for (const auto& [name, address] : network.hosts) host.hosts[name] = bracketed(address.text());
  return host;
}

std::string operators_tenant() { return std::string(control::kDefaultTenant); }

template <class T>
Result<T> about(const std::string& what, Result<T> outcome) {
  if (outcome || outcome.error().code == Code::Cancelled) return outcome;
  return outcome.error().within(what);
}

}  // namespace

Images::Images(Services& services, control::Control& control)
    : services_(services), control_(control), store_(image_host(services)) {}

control::Attempt Images::claim_by(const control::Principal* caller) const {
  return {caller != nullptr ? *caller : *control_.operator_principal(), "claim"};
}

bool Images::may_use_image(const control::Tenant& tenant, const image::Reference& name) const {
  if (name == services_.config.images.host_image) return true;
  const auto settings = tenant.settings();
  return std::ranges::any_of(settings->images,
                             [&](const std::string& each) { return image::matches(each, name); });
}

// The tenant's own come first.
Result<std::vector<image::Record>> Images::visible_records(const control::Tenant& tenant) const {
  std::vector<image::Record> records = SBX_TRY(store_.records_of(tenant.name()).all());
  if (tenant.name() == control::kDefaultTenant) return records;
  const auto shared = SBX_TRY(store_.records_of(operators_tenant()).all());
  std::ranges::copy_if(shared, std::back_inserter(records),
                       [&](const image::Record& each) { return may_use_image(tenant, each.name); });
  return records;
}

Status Images::admit(const control::Attempt& attempt, const image::Reference& name) {
  const control::Tenant& tenant = attempt.caller.tenant();
  if (may_use_image(tenant, name)) return {};
  return control_.refuse(
      attempt, {Code::Forbidden,
                "tenant " + quote(tenant.name()) + " may not use the image " +
                    quote(name.familiar()) + ", which its setting `images` does not include",
                0, "images"});
}

// With `pulling`, the operator's is passed over.
Images::Found Images::find_by_name(const control::Attempt& attempt, const image::Reference& name,
                                   bool pulling) {
  if (const std::string& tenant = attempt.caller.tenant().name();
      tenant != control::kDefaultTenant) {
    if (auto own = SBX_TRY(store_.records_of(tenant).find(name))) return own;
  }
  SBX_TRY(admit(attempt, name));
  if (pulling) return std::optional<image::Record>();
  return store_.records_of(operators_tenant()).find(name);
}

Images::Found Images::find_by_id(const control::Tenant& tenant, const WantedImage& wanted) {
  const auto name = image::Reference::parse(wanted.name);
  // Its name usually still leads to it.
  for (const std::string& owner : {tenant.name(), operators_tenant()}) {
    if (!name || (owner != tenant.name() && !may_use_image(tenant, *name))) continue;
    auto record = SBX_TRY(store_.records_of(owner).find(*name));
    if (record && record->id == wanted.id) return record;
  }
  std::optional<image::Record> found;
  const auto records = SBX_TRY(visible_records(tenant));
  for (const image::Record& record : records) {
    if (record.id == wanted.id && (!found || (name && record.name == *name))) found = record;
  }
  return found;
}

Images::Found Images::find_record(const control::Attempt& attempt, const WantedImage& wanted) {
  if (!wanted.id.empty()) return find_by_id(attempt.caller.tenant(), wanted);
  return find_by_name(attempt, SBX_TRY(image::Reference::parse(wanted.name)),
                      wanted.pull == WantedImage::Pull::Always);
}

Result<SharedImage> Images::find(const control::Principal* caller, const WantedImage& wanted) {
  const auto record = SBX_TRY(find_record(claim_by(caller), wanted));
  if (!record) return SharedImage();
  return about("image " + quote(wanted.name), store_.find(*record));
}

Result<SharedImage> Images::obtain(const control::Principal* caller, const WantedImage& wanted,
                                   const store::Job& job) {
  const control::Attempt attempt = claim_by(caller);
  auto record = SBX_TRY(find_record(attempt, wanted));
  if (!record) {
    const std::string missing =
        "no image " + quote(wanted.name) + (wanted.id.empty() ? "" : " with the id " + wanted.id);
    const auto name = image::Reference::parse(wanted.name);
    if (!name || wanted.pull == WantedImage::Pull::Never) {
      return Error{Code::NotFound, missing + ": pull it or import it first"};
    }
    SBX_TRY(admit(attempt, *name));
    auto pulled = pull_record(attempt.caller, *name, wanted.id, std::nullopt, job);
    record = SBX_TRY(wanted.id.empty() ? std::move(pulled) : about(missing, std::move(pulled)));
  }
  return about("image " + quote(wanted.name), store_.unpack(*record, job));
}

Result<image::Record> Images::pull_counted(const control::Tenant& tenant,
                                           const std::function<Result<image::Record>()>& pull) {
  if (tenant.name() == control::kDefaultTenant) return pull();
  std::unique_lock lock(mutex_);
  if (pulls_[tenant.name()] == kMostPulls) {
    return Error{Code::Busy,
                 "tenant " + quote(tenant.name()) + " has " + std::to_string(kMostPulls) +
                     " pulls under way, which is the limit: try again when one ends",
                 0, kTooManyPulls};
  }
  ++pulls_[tenant.name()];
  lock.unlock();
  auto record = pull();
  lock.lock();
  if (--pulls_[tenant.name()] == 0) pulls_.erase(tenant.name());
  return record;
}

Result<image::Record> Images::pull_record(const control::Principal& caller,
                                          const image::Reference& name, const std::string& id,
                                          std::optional<image::Credentials> credentials,
                                          const store::Job& job) {
  const control::Tenant& tenant = caller.tenant();
  const bool is_tenant = tenant.name() != control::kDefaultTenant;
  // What a tenant's own credentials fetch is not for the others.
  const bool is_own = is_tenant && credentials.has_value();
  image::Owner owner{operators_tenant()};
  if (is_own) owner = SBX_TRY(owner_for(tenant));
  // Anyone may take a name on a public registry, so a tenant's pull replaces only what was pulled.
  if (is_tenant) {
    if (auto made = SBX_TRY(store_.records_of(owner.tenant).find(name)); made && !made->pulled) {
      if (id.empty()) return std::move(*made);
      return Error{Code::NotFound, "the operator has given that name to another image"};
    }
  }
  // Others will run what is pulled for the operator, and its manifest can name any digest. So it
  // gets only the blobs that its own registry has sent before.
  const auto reusable = [&]() -> Result<std::vector<image::Record>> {
    auto records =
        SBX_TRY(visible_records(is_own ? tenant : control_.operator_principal()->tenant()));
    std::erase_if(records, [&](const image::Record& each) {
      if (is_own) return false;
      return !each.pulled || each.name.registry != name.registry ||
             !may_use_image(tenant, each.name);
    });
    return records;
  };
  const image::Puller puller{.credentials = std::move(credentials),
                             .is_operator = caller.is_operator(),
                             .charged = is_own,
                             .visible = reusable};
  auto record =
      about("pull " + quote(name.familiar()),
            pull_counted(tenant, [&] { return store_.pull(owner, name, id, puller, job); }));
  if (!record && record.error().step == kTooManyPulls) return record;
  const control::Attempt attempt{caller, "images.pull"};
  control::Detail detail = attempt.detail();
  detail.text("name", name.familiar());
  record ? detail.text("digest", record->digest) : detail.text("message", record.error().message);
  control_.audit().record({caller.tenant().name(), {}, attempt.operation, record ? "ok" : "error"},
                          detail);
  return record;
}

Result<image::Image> Images::pull(const control::Principal& caller, const image::Reference& name,
                                  std::optional<image::Credentials> credentials,
                                  const store::Job& job) {
  SBX_TRY(admit({caller, "images.pull"}, name));
  return store_.describe(SBX_TRY(pull_record(caller, name, {}, std::move(credentials), job)));
}

Result<image::Owner> Images::owner_for(const control::Tenant& tenant) {
  image::Owner owner{tenant.name(), tenant.settings()->storage};
  if (!owner.room) return owner;
  const auto checkpoints = SBX_TRY(services_.checkpoints->store_of(tenant));
  const std::uint64_t used = SBX_TRY(checkpoints->charged_bytes());
  *owner.room -= std::min(*owner.room, used);
  return owner;
}

Result<std::optional<std::uint64_t>> Images::checkpoint_quota(const control::Tenant& tenant) {
  std::optional<std::uint64_t> room = tenant.settings()->storage;
  if (!room) return room;
  const std::uint64_t used = image::total_of(SBX_TRY(store_.records_of(tenant.name()).charges()));
  *room -= std::min(*room, used);
  return room;
}

Result<image::Image> Images::commit(const control::Tenant& tenant, const image::Unpacked& base,
                                    const std::string& name, const Changes& changes,
                                    const image::Description& description, const store::Job& job) {
  const auto parsed = SBX_TRY(image::Reference::parse_tagged(name));
  const image::Owner owner = SBX_TRY(owner_for(tenant));
  return store_.describe(SBX_TRY(about(
      "commit " + quote(name), store_.commit(owner, parsed, base, changes, description, job))));
}

Result<image::Image> Images::create(const control::Tenant& tenant, const image::Reference& name,
                                    const store::Job& job) {
  return store_.describe(SBX_TRY(store_.create(SBX_TRY(owner_for(tenant)), name, job)));
}

Result<image::Image> Images::import_from(const control::Tenant& tenant,
                                         const image::Reference& name, const std::string& path,
                                         const store::Job& job) {
  const std::string real = SBX_TRY(volumes::real_path("import", path));
  const image::Owner owner = SBX_TRY(owner_for(tenant));
  return store_.describe(
      SBX_TRY(about("import " + quote(path), store_.import_from(owner, name, real, job))));
}

Result<std::vector<image::Image>> Images::list(const control::Tenant& tenant) {
  std::map<std::string, image::Image> by_name;
  const auto records = SBX_TRY(visible_records(tenant));
  for (const image::Record& record : records) {
    if (!record.listed) continue;
    const std::string name = record.name.familiar();
    auto image = about("image " + quote(name), store_.describe(record));
    // Another process may have deleted it since, and run gc.
    if (!image && image.error().code == Code::NotFound) continue;
    by_name.try_emplace(name, SBX_TRY(std::move(image)));
  }
  std::vector<image::Image> images;
  images.reserve(by_name.size());
  for (auto& [name, image] : by_name) images.push_back(std::move(image));
  return images;
}

Result<image::Record> Images::get(const control::Attempt& attempt, const image::Reference& name) {
  // An id reads as the repository "sha256" and a tag.
  if (const std::string id = name.familiar(); id.starts_with("sha256:")) {
    auto record = SBX_TRY(find_by_id(attempt.caller.tenant(), {.id = id}));
    if (record) return std::move(*record);
  }
  if (auto record = SBX_TRY(find_by_name(attempt, name, false))) return std::move(*record);
  return Error{Code::NotFound,
               "no image " + quote(name.familiar()) + ": pull it or import it first"};
}

Result<std::uint64_t> Images::collect(const control::Principal& caller, const store::Job& job) {
  const auto named_ids = [](const std::string& directory) -> Result<std::vector<std::string>> {
    if (!volumes::exists(directory + "/store")) return std::vector<std::string>();
    return SBX_TRY(store::Store::open(directory + "/store"))->image_ids();
  };
  std::optional<std::string> tenant;
  if (!caller.is_operator()) tenant = caller.tenant().name();
  return store_.collect(tenant, named_ids, job);
}

}  // namespace sbx::instance
