// Checking a store, and freeing what no checkpoint reaches.
#include <algorithm>
#include <set>

#include "store/checkpoints.hpp"

namespace sbx::store {
namespace {

constexpr std::uint64_t kPackHeaderSize = 8;

struct PackUse {
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t live_bytes = 0;
  std::vector<Digest> live;
  std::vector<Digest> dead;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> live_ranges;  // starts and ends, in order
};
using PackUses = std::map<std::int64_t, PackUse>;

Result<PackUses> read_index(Catalogue& catalogue, const std::function<bool(const Digest&)>& live) {
  const std::lock_guard lock(catalogue.mutex);
  PackUses packs;
  Rows rows = SBX_TRY(catalogue.db.query("SELECT id, name, size FROM packs"));
  const auto amount = [&](int column) { return static_cast<std::uint64_t>(rows.integer(column)); };
  while (SBX_TRY(rows.next())) packs[rows.integer(0)] = {std::string(rows.text(1)), amount(2)};
  rows = SBX_TRY(
      catalogue.db.query("SELECT address, pack, size, start FROM objects ORDER BY pack, start"));
  while (SBX_TRY(rows.next())) {
    const Digest address = Digest::from_bytes(rows.text(0)).value_or(Digest{});
    PackUse& pack = packs[rows.integer(1)];
    const bool used = live(address);
    (used ? pack.live : pack.dead).push_back(address);
    if (!used) continue;
    pack.live_bytes += amount(2);
    pack.live_ranges.emplace_back(amount(3), amount(3) + amount(2));
  }
  return packs;
}

// If the index has lost track of something that is needed, then what looks unused may be that.
Status check_all_found(const Catalogue& catalogue, const PackUses& packs, std::size_t needed) {
  std::size_t found = 0;
  for (const auto& [id, pack] : packs) {
    if (pack.name.empty() || ::faccessat(catalogue.packs.get(), pack.name.c_str(), F_OK, 0) == 0) {
      found += pack.live.size();
    }
  }
  if (found == needed) return {};
  return corrupt(
      "data that checkpoints need is missing, so gc has removed nothing: delete the checkpoints "
      "that `verify` names, and run gc again");
}

Status drop_pack(Database& db, std::int64_t id, const PackUse& pack) {
  SBX_TRY(db.run("DELETE FROM packs WHERE id = ?", {id}));
  SBX_TRY(db.run("UPDATE state SET bytes = bytes - ?", {pack.size}));
  return {};
}

Status drop_objects(Database& db, const std::vector<Digest>& addresses) {
  for (const Digest& address : addresses) {
    SBX_TRY(db.run("DELETE FROM objects WHERE address = ?", {Blob{address.view()}}));
  }
  SBX_TRY(db.run("UPDATE state SET placed = max(0, placed - ?)", {addresses.size()}));
  return {};
}

// All at once, so that no object outlasts one that it refers to.
Status drop_dead(Catalogue& catalogue, const PackUses& packs) {
  return catalogue.change_to_free([&]() -> Status {
    SBX_TRY(catalogue.db.run("UPDATE state SET epoch = random() | 1"));
    for (const auto& [id, pack] : packs) {
      SBX_TRY(drop_objects(catalogue.db, pack.dead));
      if (pack.live.empty() && !pack.name.empty()) SBX_TRY(drop_pack(catalogue.db, id, pack));
    }
    return {};
  });
}

// The packs that lie in the catalogue itself. A few at a time, since each adds a page to its log.
Status drop_empty_inline_packs(Catalogue& catalogue, const PackUses& packs) {
  constexpr std::size_t kBatch = 24;
  std::vector<std::int64_t> ids;
  for (const auto& [id, pack] : packs) {
    if (pack.live.empty() && pack.name.empty()) ids.push_back(id);
  }
  for (std::size_t first = 0; first < ids.size(); first += kBatch) {
    SBX_TRY(catalogue.change_to_free([&]() -> Status {
      for (std::size_t at = first; at < std::min(first + kBatch, ids.size()); ++at) {
        SBX_TRY(drop_pack(catalogue.db, ids[at], packs.at(ids[at])));
      }
      return {};
    }));
  }
  return {};
}

// Removes the files that the catalogue does not name, and returns their size.
Result<std::uint64_t> remove_orphans(Catalogue& catalogue) {
  std::set<std::string, std::less<>> named;
  {
    const std::lock_guard lock(catalogue.mutex);
    Rows rows = SBX_TRY(catalogue.db.query("SELECT name FROM packs WHERE name IS NOT NULL"));
    while (SBX_TRY(rows.next())) named.emplace(rows.text(0));
  }
  const int dir = catalogue.packs.get();
  const std::vector<DirectoryEntry> files = SBX_TRY(list_directory(dir));
  std::uint64_t freed = 0;
  for (const DirectoryEntry& file : files) {
    if (named.contains(file.name) || !file.name.ends_with(".pack")) continue;
    struct stat status{};
    SBX_TRY(check(::fstatat(dir, file.name.c_str(), &status, 0), "stat", file.name));
    SBX_TRY(check(::unlinkat(dir, file.name.c_str(), 0), "remove", file.name));
    freed += static_cast<std::uint64_t>(status.st_size);
  }
  return freed;
}

// Copying a whole pack for less than a twentieth of it would cost more than it frees.
bool worth_rewriting(const PackUse& pack) {
  return !pack.live.empty() && pack.live_bytes + kPackHeaderSize + pack.size / 20 < pack.size;
}

Status rewrite(Reader& reader, std::int64_t id, const PackUse& pack, Meter& meter) {
  // Under no floor, since it frees more than it takes.
  Writer writer(reader, nullptr);
  for (const Digest& address : pack.live) {
    const std::string record = SBX_TRY(reader.record(address));
    SBX_TRY(writer.append(address, record));
    SBX_TRY(meter.advance(record.size()));
  }
  SBX_TRY(writer.commit([&](Database& db) -> Status {
    SBX_TRY(drop_objects(db, pack.live));
    return drop_pack(db, id, pack);
  }));
  if (!pack.name.empty()) ::unlinkat(reader.catalogue().packs.get(), pack.name.c_str(), 0);
  return {};
}

// For a disk with no room for a new pack: frees the blocks between the live records, where the file
// system can, and returns their size. A later gc rewrites the pack.
Result<std::uint64_t> punch_out_dead(const Catalogue& catalogue, const PackUse& pack) {
  if (pack.name.empty()) return std::uint64_t{0};
  const Fd file = SBX_TRY(open_at(catalogue.packs.get(), pack.name, O_WRONLY));
  const blkcnt_t before = SBX_TRY(stat_of(file.get())).st_blocks;
  std::uint64_t from = kPackHeaderSize;
  const auto punch_up_to = [&](std::uint64_t to) {
    if (to <= from) return;
    ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(from),
                static_cast<off_t>(to - from));
  };
  for (const auto& [start, end] : pack.live_ranges) {
    punch_up_to(start);
    from = end;
  }
  punch_up_to(pack.size);
  const blkcnt_t after = SBX_TRY(stat_of(file.get())).st_blocks;
  return static_cast<std::uint64_t>(std::max<blkcnt_t>(before - after, 0)) * 512;
}

// Hands the catalogue's free pages back, once they are a quarter of it.
Status shrink_catalogue(Catalogue& catalogue) {
  const std::lock_guard lock(catalogue.mutex);
  bool sparse = false;
  {
    Rows rows = SBX_TRY(catalogue.db.query(
        "SELECT freelist_count * 4 > page_count FROM pragma_freelist_count, pragma_page_count"));
    sparse = SBX_TRY(rows.next()) && rows.integer(0) != 0;
  }
  if (sparse) {
    // It makes a temporary copy of the whole catalogue, which may be too large for memory.
    SBX_TRY(catalogue.db.run("PRAGMA temp_store = FILE"));
    const auto vacuumed = catalogue.db.run("VACUUM");
    SBX_TRY(catalogue.db.run("PRAGMA temp_store = MEMORY"));
    if (!vacuumed) return vacuumed.error();
  }
  SBX_TRY(catalogue.db.run("PRAGMA wal_checkpoint(TRUNCATE)"));
  return {};
}

// Reads every object, even one that nothing reaches: a later checkpoint may come to share it.
Result<Addresses> find_damaged(Reader& reader, Meter& meter, std::vector<std::string>& problems) {
  const PackUses packs =
      SBX_TRY(read_index(reader.catalogue(), [](const Digest&) { return true; }));
  for (const auto& [id, pack] : packs) meter.expect(pack.live_bytes);
  Addresses damaged;
  std::mutex mutex;
  for (const auto& numbered : packs) {
    const PackUse& pack = numbered.second;
    const std::size_t before = damaged.size();
    SBX_TRY(in_parallel(pack.live.size(), 16, [&](std::size_t index) -> Status {
      const Digest& address = pack.live[index];
      const auto record = reader.record(address);
      const auto object = record ? open_record(*record) : record.error();
      if (!object && object.error().code != Code::Corrupt && object.error().number != EIO) {
        return object.error();
      }
      if (!object || object->address != address) {
        const std::lock_guard lock(mutex);
        damaged.insert(address);
      }
      return meter.advance(record ? record->size() : 0);
    }));
    if (damaged.size() == before) continue;
    problems.push_back("pack " + (pack.name.empty() ? std::to_string(numbered.first) : pack.name) +
                       ": damaged or missing objects: " + std::to_string(damaged.size() - before));
  }
  return damaged;
}

}  // namespace

Result<std::uint64_t> Store::collect(const Job& job) {
  Meter meter(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Alone, meter));
  SBX_TRY(catalogue_->check_whole());
  Addresses live;
  const std::vector<Checkpoint> checkpoints = SBX_TRY(list());
  for (const Checkpoint& checkpoint : checkpoints) {
    const auto loaded = load_manifest(*reader, checkpoint.id);
    const Status marked = loaded ? reach_objects(*reader, *loaded, live,
                                                 [&](const Digest&) { return meter.proceed(); })
                                 : loaded.error();
    // What a damaged checkpoint still needs is unknown, so nothing can be called unused.
    if (!marked && marked.error().code != Code::NotFound) {
      return marked.error().within("checkpoint " + checkpoint.id);
    }
  }
  const PackUses packs = SBX_TRY(
      read_index(*catalogue_, [&](const Digest& address) { return live.contains(address); }));
  SBX_TRY(check_all_found(*catalogue_, packs, live.size()));

  // What frees space without needing any comes first, since the disk may be full.
  std::uint64_t freed = SBX_TRY(remove_orphans(*catalogue_));
  const std::uint64_t before = SBX_TRY(stored_bytes());
  SBX_TRY(drop_dead(*catalogue_, packs));
  SBX_TRY(remove_orphans(*catalogue_));
  SBX_TRY(drop_empty_inline_packs(*catalogue_, packs));
  for (const auto& [id, pack] : packs) meter.expect(worth_rewriting(pack) ? pack.live_bytes : 0);
  for (const auto& [id, pack] : packs) {
    if (!worth_rewriting(pack)) continue;
    const Status rewritten = rewrite(*reader, id, pack, meter);
    if (rewritten) continue;
    if (rewritten.error().number != ENOSPC) return rewritten.error();
    freed += SBX_TRY(punch_out_dead(*catalogue_, pack));
  }
  const Status shrunk = shrink_catalogue(*catalogue_);
  if (!shrunk && shrunk.error().number != ENOSPC) return shrunk.error();
  return freed + before - SBX_TRY(stored_bytes());
}

Result<std::vector<std::string>> Store::verify(const Job& job) {
  Meter meter(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, meter));
  SBX_TRY(catalogue_->check_whole());
  std::vector<std::string> problems;
  const Addresses damaged = SBX_TRY(find_damaged(*reader, meter, problems));
  const auto sound = [&](const Digest& address) -> Status {
    if (damaged.contains(address)) return corrupt("its stored data is damaged");
    if (!SBX_TRY(reader->has(address))) return corrupt("its stored data is missing");
    return meter.proceed();
  };
  Addresses seen;
  const std::vector<Checkpoint> checkpoints = SBX_TRY(list());
  for (const Checkpoint& checkpoint : checkpoints) {
    const std::size_t before = problems.size();
    const auto report = [&](const Error& error) -> Status {
      if (error.code == Code::NotFound) return {};  // deleted meanwhile
      if (error.code != Code::Corrupt) return error;
      problems.push_back(error.within("checkpoint " + checkpoint.id).message);
      return {};
    };
    const auto loaded = load_manifest(*reader, checkpoint.id);
    const Status walked =
        loaded ? reach_objects(*reader, *loaded, seen, sound, report) : loaded.error();
    if (!walked) SBX_TRY(report(walked.error()));
    // The next checkpoint may share the damage, and should be named too.
    if (problems.size() > before) seen.clear();
  }
  return problems;
}

}  // namespace sbx::store
