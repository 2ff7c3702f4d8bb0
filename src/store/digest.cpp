// Gives the nodes of a surveyed tree their addresses, and stores what is new.
#include "store/chunker.hpp"
#include "store/model.hpp"

namespace sbx::store {
namespace {

bool lacks_address(const Node& node) { return !node.hashed; }

// A node can have an address that the store lacks: a diff worked it out, or gc took the object.
Status unhash_unstored(std::vector<Node*> pending, Reader& reader) {
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    if (node.hashed) {
      const bool has_object =
          node.is_directory() || (node.entry.type == Type::File && node.entry.data > 0);
      if (!has_object || node.stored == reader.epoch()) continue;
      node.hashed = SBX_TRY(reader.has(node.entry.address));
      if (node.hashed) {
        node.stored = reader.epoch();
        continue;
      }
    }
    for (const auto& child : node.children) pending.push_back(child.get());
  }
  return {};
}

}  // namespace

Status Model::digest(const std::vector<Node*>& tops, Writer* writer, Meter& meter) {
  if (writer != nullptr) SBX_TRY(unhash_unstored(tops, writer->reader()));
  std::vector<Node*> files = gather(tops, lacks_address);
  std::erase_if(files, [](const Node* node) { return node->entry.type != Type::File; });
  SBX_TRY(hash_files(files, writer, meter));
  return hash_directories(tops, writer);
}

Status Model::hash_files(const std::vector<Node*>& files, Writer* writer, Meter& meter) {
  std::vector<Node*> small;
  std::vector<Node*> large;
  for (Node* file : files) {
    (file->entry.size > kLargeFile ? large : small).push_back(file);
    meter.expect(file->entry.size);
  }
  const auto hash_runs = [&](const std::vector<Node*>& nodes, std::size_t grain) {
    const std::vector<std::size_t> runs = sibling_runs(nodes);
    return in_parallel(runs.size() - 1, grain, [&](std::size_t run) -> Status {
      const auto dir = open_directory(*nodes[runs[run]]->parent);
      for (std::size_t at = runs[run]; at < runs[run + 1]; ++at) {
        Node& file = *nodes[at];
        const Status done = dir ? hash_file(file, dir->get(), writer, meter) : dir.error();
        if (!done) {
          if (done.error().step != "open" || !has_vanished(done.error())) {
            return at_node(file, done.error());
          }
          mark_vanished(file);
        }
      }
      return meter.proceed();
    });
  };
  SBX_TRY(hash_runs(small, 2));
  return hash_runs(large, SIZE_MAX);
}

Status Model::hash_file(Node& file, int dir, Writer* writer, Meter& meter) {
  const Fd fd = SBX_TRY(open_file(dir, file.entry.name));
  // Waiting out the clock's tick costs less than reading a large file again next time.
  for (int tries = 0; file.entry.size > kLargeFile && tries < 10 && !is_past(file.stamp.ctime);
       ++tries) {
    ::usleep(1000);
  }
  const struct stat status = SBX_TRY(stat_of(fd.get()));
  if (!S_ISREG(status.st_mode)) return system_error("open", file.entry.name, ENOENT);
  const bool changed = !file.matches(status);
  if (changed) unwatch(file);
  // If the survey's stamp was too young to trust, the attributes may have changed behind it.
  const bool reread = access.ids && (changed || !file.trusted);
  stamp(file, status);
  if (reread) file.entry.attributes = SBX_TRY(read_attributes(fd.get(), *access.ids));
  note_attributes(fd.get());
  SBX_TRY(hash_content(fd.get(), file.entry, writer, meter));
  file.hashed = true;
  file.stored = writer != nullptr ? writer->reader().epoch() : 0;
  return {};
}

Status Model::hash_directories(const std::vector<Node*>& tops, Writer* writer) {
  const std::vector<Node*> nodes = gather(tops, lacks_address);
  std::string listing;
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    Node& node = **next;
    if (!node.is_directory()) continue;
    node.hashed = true;
    node.summarize();
    if (!node.hashed) continue;
    listing.clear();
    for (const auto& child : node.children) {
      if (child->entry.type != Type::Stray) append_entry(listing, child->entry);
    }
    const Digest address = address_of(Kind::Listing, listing);
    if (address != node.entry.address) node.stored = 0;
    node.entry.address = address;
    if (writer == nullptr || node.stored == writer->reader().epoch()) continue;
    if (const Status put = writer->put(Kind::Listing, address, listing); !put) {
      return at_node(node, put.error());
    }
    node.stored = writer->reader().epoch();
  }
  return {};
}

}  // namespace sbx::store
