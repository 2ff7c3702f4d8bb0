#include "store/checkpoints.hpp"

#include "base/text.hpp"
#include "store/source.hpp"

namespace sbx::store {
namespace {

Result<bool> has_image_table(Database& db) {
  Rows table = SBX_TRY(db.query("SELECT 1 FROM sqlite_master WHERE name = 'images'"));
  return table.next();
}

Result<std::string> select_checkpoints(Database& db, const char* which) {
  const std::string image = SBX_TRY(has_image_table(db))
                                ? "(SELECT image FROM images WHERE checkpoint = checkpoints.id)"
                                : "NULL";
  return "SELECT id, digest, label, created, files, size, added, " + image + " FROM checkpoints " +
         which;
}

Checkpoint checkpoint_of(const Rows& row) {
  const auto amount = [&](int column) { return static_cast<std::uint64_t>(row.integer(column)); };
  return {std::string(row.text(0)),
          std::string(row.text(1)),
          row.is_null(2) ? std::nullopt : std::optional<std::string>(row.text(2)),
          row.real(3),
          amount(4),
          amount(5),
          amount(6),
          row.is_null(7) ? std::string() : std::string(row.text(7))};
}

// Under the catalogue's mutex. Only a current catalogue can tell that there is none.
Error no_checkpoint(Catalogue& catalogue, const std::string& id) {
  if (const Status current = catalogue.check_current(); !current) return current.error();
  return {Code::NotFound, "there is no checkpoint " + quote(id)};
}

// The table is made with the first checkpoint that has an image, so that the catalogue keeps its
// version. The trigger serves releases that know nothing of it, too.
Status record_image(Database& db, const std::string& checkpoint, const std::string& image) {
  SBX_TRY(
      db.run("CREATE TABLE IF NOT EXISTS images (checkpoint TEXT PRIMARY KEY, image TEXT NOT NULL)"
             " WITHOUT ROWID"));
  SBX_TRY(
      db.run("CREATE TRIGGER IF NOT EXISTS forget_image AFTER DELETE ON checkpoints"
             " BEGIN DELETE FROM images WHERE checkpoint = old.id; END"));
  SBX_TRY(db.run("INSERT INTO images VALUES (?, ?)", {checkpoint, image}));
  return {};
}

struct OpenListing {
  Digest address;
  std::string name;
  std::vector<Entry> entries;
  std::size_t next = 0;
};

Status reach_file(Reader& reader, const Entry& file, Addresses& seen, const Reached& reached) {
  if (file.content == Kind::Extents) {
    const std::vector<Extent> extents = SBX_TRY(extents_of(reader, file));
    for (const Extent& extent : extents) {
      if (seen.insert(extent.chunk).second) SBX_TRY(reached(extent.chunk));
    }
  }
  return reached(file.address);
}

}  // namespace

Result<std::vector<Checkpoint>> Store::list() {
  const std::lock_guard lock(catalogue_->mutex);
  const std::string query = SBX_TRY(select_checkpoints(catalogue_->db, "ORDER BY rowid"));
  Rows rows = SBX_TRY(catalogue_->db.query(query));
  std::vector<Checkpoint> checkpoints;
  while (SBX_TRY(rows.next())) checkpoints.push_back(checkpoint_of(rows));
  return checkpoints;
}

Result<Checkpoint> Store::get(const std::string& id) {
  const std::lock_guard lock(catalogue_->mutex);
  const std::string query = SBX_TRY(select_checkpoints(catalogue_->db, "WHERE id = ?"));
  Rows rows = SBX_TRY(catalogue_->db.query(query, {id}));
  if (!SBX_TRY(rows.next())) return no_checkpoint(*catalogue_, id);
  return checkpoint_of(rows);
}

Status Store::remove(const std::string& id) {
  return catalogue_->change_to_free([&]() -> Status {
    if (SBX_TRY(catalogue_->db.run("DELETE FROM checkpoints WHERE id = ?", {id})) > 0) return {};
    return no_checkpoint(*catalogue_, id);
  });
}

Result<std::vector<std::string>> Store::image_ids() {
  SBX_TRY(catalogue_->check_whole());
  const std::lock_guard lock(catalogue_->mutex);
  Database& db = catalogue_->db;
  std::vector<std::string> ids;
  if (!SBX_TRY(has_image_table(db))) return ids;
  Rows rows = SBX_TRY(db.query("SELECT DISTINCT image FROM images ORDER BY image"));
  while (SBX_TRY(rows.next())) ids.emplace_back(rows.text(0));
  return ids;
}

std::string describe(const ImageRef& image) {
  constexpr std::size_t kShortId = 19;
  if (image.id.empty()) return "no image";
  return "the image " + quote(image.name) + " (" + image.id.substr(0, kShortId) + ")";
}

Status check_same_image(const ImageRef& checkpoints, const ImageRef& other) {
  if (checkpoints.id == other.id) return {};
  return invalid("the checkpoint was made with " + describe(checkpoints) +
                 ", so it does not go with files that have " + describe(other));
}

Result<std::unique_ptr<ImageView>> view_of(const ImageRef& named, const ImageAt& image) {
  if (named.id.empty()) return std::unique_ptr<ImageView>();
  if (image.view < 0) return invalid("reading the checkpoint takes " + describe(named));
  return std::make_unique<ImageView>(SBX_TRY(duplicate(image.view)), image.ids);
}

Result<Loaded> load_manifest(Reader& reader, const std::string& id) {
  Digest address;
  {
    Catalogue& catalogue = reader.catalogue();
    const std::lock_guard lock(catalogue.mutex);
    Rows rows = SBX_TRY(catalogue.db.query("SELECT manifest FROM checkpoints WHERE id = ?", {id}));
    if (!SBX_TRY(rows.next())) return no_checkpoint(catalogue, id);
    address = Digest::from_bytes(rows.text(0)).value_or(Digest{});
  }
  return Loaded{address, SBX_TRY(decode_manifest(SBX_TRY(reader.get(Kind::Manifest, address))))};
}

Result<Checkpoint> publish(Writer& writer, const Manifest& manifest,
                           const std::optional<std::string>& label, double created) {
  const std::string bytes = encode_manifest(manifest);
  const Digest address = address_of(Kind::Manifest, bytes);
  SBX_TRY(writer.put(Kind::Manifest, address, bytes));
  const std::string id = SBX_TRY(random_hex(12));
  Checkpoint made{id,
                  manifest.digest().hex(),
                  label,
                  created,
                  manifest.totals.files,
                  manifest.totals.size,
                  writer.bytes(),
                  manifest.image.id};
  SBX_TRY(writer.commit([&](Database& db) -> Status {
    SBX_TRY(db.run("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                   {made.id, Blob{address.view()}, made.digest, label, created, made.files,
                    made.size, made.bytes_added}));
    return manifest.image.id.empty() ? Status() : record_image(db, made.id, manifest.image.id);
  }));
  return made;
}

Status reach_objects(Reader& reader, const Loaded& checkpoint, Addresses& seen,
                     const Reached& reached, const std::function<Status(const Error&)>& failed) {
  std::vector<OpenListing> stack;
  const auto judge = [&](const Status& outcome, const std::string& name) -> Status {
    if (outcome || outcome.error().code != Code::Corrupt) return outcome;
    std::string path;
    for (const OpenListing& above : stack) path += above.name == "/" ? "/" : above.name + "/";
    const Error error = outcome.error().within(quote(path + name));
    return failed ? failed(error) : error;
  };
  const auto enter = [&](const Digest& address, const std::string& name) -> Status {
    if (!seen.insert(address).second) return {};
    auto entries = SBX_TRY(decode_listing(SBX_TRY(reader.get(Kind::Listing, address))));
    stack.push_back({address, name, std::move(entries)});
    return {};
  };
  for (const SavedTree& tree : checkpoint.manifest.trees) {
    SBX_TRY(judge(enter(tree.top.address, tree.path), tree.path));
    while (!stack.empty()) {
      OpenListing& listing = stack.back();
      if (listing.next == listing.entries.size()) {
        SBX_TRY(judge(reached(listing.address), ""));
        stack.pop_back();
        continue;
      }
      const Entry entry = std::move(listing.entries[listing.next++]);
      if (entry.type == Type::Directory) {
        SBX_TRY(judge(enter(entry.address, entry.name), entry.name));
      } else if (entry.data > 0 && seen.insert(entry.address).second) {
        SBX_TRY(judge(reach_file(reader, entry, seen, reached), entry.name));
      }
    }
  }
  return seen.insert(checkpoint.address).second ? reached(checkpoint.address) : Status();
}

}  // namespace sbx::store
