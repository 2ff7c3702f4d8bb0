#include "runtime/api/files.hpp"

#include <utility>

#include "base/ids.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "files/files.hpp"
#include "files/transfer.hpp"
#include "instance/checkpoints.hpp"
#include "instance/snapshots.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

Json entry_json(const files::FileInfo& info) {
  const char* type = S_ISREG(info.mode)    ? "file"
                     : S_ISDIR(info.mode)  ? "directory"
                     : S_ISLNK(info.mode)  ? "symlink"
                     : S_ISFIFO(info.mode) ? "fifo"
                     : S_ISSOCK(info.mode) ? "socket"
                                           : "other";
  return {{"name", json_from_bytes(info.name)},
          {"type", type},
          {"size", info.size},
          {"mode", info.mode & 07777},
          {"mtime", info.mtime}};
}

Json metadata_json(const files::FileInfo& info) {
  const auto text_or_null = [](const std::string& text) {
    return text.empty() ? Json() : json_from_bytes(text);
  };
  Json described = entry_json(info);
  described.update({{"uid", info.uid},
                    {"gid", info.gid},
                    {"target", text_or_null(info.target)},
                    {"link_id", text_or_null(info.link_id)},
                    {"attributes", Json::object()}});
  for (const wire::Attribute& each : info.attributes)
    described["attributes"][each.name] = json_from_bytes(each.value);
  return described;
}

Status write_into(const Sandbox& sandbox, files::Files& files, const FileRequest& request,
                  std::uint64_t most) {
  const Fd disk = SBX_TRY(disk_of(sandbox, request.path));
  const bool on_state_disk = SBX_TRY(is_state_disk(sandbox, disk.get()));
  instance::Checkpoints& checkpoints = *sandbox.services().checkpoints;
  DiskShare space(on_state_disk ? &checkpoints.floor() : &checkpoints.no_floor(), disk.get());
  limits::Admission admission;
  const auto admit = [&](std::uint64_t bytes) -> Status {
    admission.reset();
    admission = SBX_TRY(admit_write(sandbox, bytes, on_state_disk));
    return {};
  };
  if (request.action == FileRequest::Action::Upload)
    return files::upload(files, request.other, request.path, most, {admit, space});
  SBX_TRY(space.reserve(request.data.size(), 1));
  SBX_TRY(admit(request.data.size()));
  return files.write(request.path, request.data, request.mode, request.append);
}

Status make_directory_in(const Sandbox& sandbox, files::Files& files, const std::string& path) {
  const bool on_state_disk = SBX_TRY(is_state_disk(sandbox, SBX_TRY(disk_of(sandbox, path)).get()));
  const auto admission = admit_write(sandbox, limits::kLeastFileCost, on_state_disk);
  if (!admission && !SBX_TRY(files.exists(path))) return admission.error();
  return files.make_directory(path);
}

Status link_in(const Sandbox& sandbox, files::Files& files, const FileRequest& request) {
  const Fd disk = SBX_TRY(disk_of(sandbox, request.path));
  const bool on_state_disk = SBX_TRY(is_state_disk(sandbox, disk.get()));
  const auto admission = SBX_TRY(admit_write(sandbox, limits::kLeastFileCost, on_state_disk));
  using enum wire::ChangeFile::Action;
  const bool hard = request.action == FileRequest::Action::HardLink;
  return files.change({hard ? HardLink : Link, request.path, request.other});
}

Status set_metadata(files::Files& files, const FileRequest& request) {
  constexpr auto kKeep = wire::ChangeFile::kKeep;
  return files.change(
      {.action = wire::ChangeFile::Action::SetMetadata,
       .path = request.path,
       .mode = request.mode.value_or(kKeep),
       .uid = request.uid.value_or(kKeep),
       .gid = request.gid.value_or(kKeep),
       .mtime = request.mtime ? static_cast<std::int64_t>(*request.mtime * 1e9L) : -1,
       .attributes = request.attributes});
}

std::vector<wire::Attribute> read_attributes(Fields& arguments) {
  std::vector<wire::Attribute> attributes;
  const Json* given = arguments.raw("attributes");
  if (given == nullptr || given->is_null()) return attributes;
  bool is_valid = given->is_object();
  std::size_t bytes = 0;
  for (const auto& [name, value] : given->items()) {
    is_valid = is_valid && name.starts_with("user.") && name.find('\0') == std::string::npos &&
               (value.is_string() || value.is_null());
    if (!is_valid) break;
    attributes.push_back({name, value.is_null() ? "" : value.get<std::string>(), value.is_null()});
    bytes += name.size() + attributes.back().value.size() + wire::Attribute::kOverhead;
  }
  if (!is_valid)
    arguments.fail("attributes",
                   R"(expected names that start with "user.", each with text or null)");
  if (bytes > wire::Attribute::kMostBytes) arguments.fail("attributes", "is larger than 8 KiB");
  return attributes;
}

// Reads the arguments that every method on a file has, which must be the last to be read.
Status finish_and_use(const Call& call, Fields& arguments, FileRequest request) {
  request.path = required_text(arguments, "path");
  arguments.text("user", request.user);
  SBX_TRY(arguments.finish());
  return use_files(call, std::move(request));
}

Result<loop::Event> perform(const Call& call, const FileRequest& request) {
  using enum FileRequest::Action;
  const Sandbox& sandbox = *call.sandbox;
  files::Files files(call.runtime.loop(), call.runtime.launcher(), sandbox.daemon(), call.reply,
                     request.user);
  const std::string& path = request.path;
  const std::uint64_t most = sandbox.options()->settings.limits.disk.value_or(UINT64_MAX);
  switch (request.action) {
    case Read:
      return loop::Event{.data = SBX_TRY(files.read(path, request.offset, request.size))};
    case List: {
      const auto entries = SBX_TRY(files.list(path));
      // One at a time, since a million entries as values would take a gigabyte.
      std::string json = "[";
      for (const files::FileInfo& entry : entries)
        json += (json.size() > 1 ? "," : "") + dump_json(entry_json(entry));
      return loop::Event{.json = json + "]"};
    }
    case Stat:
      return loop::Event{.json = dump_json(entry_json(SBX_TRY(files.stat(path, false))))};
    case Metadata:
      return loop::Event{.json = dump_json(metadata_json(SBX_TRY(files.stat(path, false, true))))};
    case Exists:
      return loop::Event{.json = SBX_TRY(files.exists(path)) ? "true" : "false"};
    case Download:
      SBX_TRY(files::download(files, path, request.other, most));
      return loop::Event{};
    case Write:
    case Upload:
      // Even one that fails may have written something.
      if (const Status written = write_into(sandbox, files, request, most); !written) {
        sandbox.limiter().notice_change();
        return written.error();
      }
      break;
    case MakeDirectory:
      SBX_TRY(make_directory_in(sandbox, files, path));
      break;
    case Link:
    case HardLink:
      SBX_TRY(link_in(sandbox, files, request));
      break;
    case SetMetadata:
      SBX_TRY(set_metadata(files, request));
      break;
    case Remove:
      SBX_TRY(files.remove(path, request.recursive));
      break;
    case Rename:
      SBX_TRY(files.rename(path, request.other));
      break;
  }
  sandbox.limiter().notice_change();
  return loop::Event{};
}

}  // namespace

Result<Fd> disk_of(const Sandbox& sandbox, const std::string& path) {
  const volumes::Directory& workspace = sandbox.volumes().directories().workspace;
  const bool borrowed = workspace.borrowed && is_beneath(path, workspace.inside);
  return open_at(AT_FDCWD, borrowed ? workspace.path : sandbox.services().state.scratch(), O_PATH);
}

Result<bool> is_state_disk(const Sandbox& sandbox, int disk) {
  const Fd scratch = SBX_TRY(open_at(AT_FDCWD, sandbox.services().state.scratch(), O_PATH));
  return SBX_TRY(stat_of(disk)).st_dev == SBX_TRY(stat_of(scratch.get())).st_dev;
}

Status complete_request(const Sandbox& sandbox, FileRequest& request) {
  using enum FileRequest::Action;
  const exec::Setting& setting = sandbox.runner().setting;
  // An empty path would be the workspace, and is more likely a slip than a wish to remove that.
  if (request.path.empty() && request.action != List) return invalid("the path is empty");
  request.user = SBX_TRY(setting.user_for(request.user));
  request.path = setting.absolute(request.path);
  if (request.action == Rename || request.action == HardLink)
    request.other = setting.absolute(request.other);
  return {};
}

Status use_files(const Call& call, FileRequest request) {
  using enum FileRequest::Action;
  SBX_TRY(complete_request(*call.sandbox, request));
  SBX_TRY(call.runtime.gate().admit_file(call, request));
  const bool lengthy = request.action == Upload || request.action == Download || request.recursive;
  call.sandbox->submit(call.reply, Turn::Shared,
                       lengthy ? call.runtime.long_workers() : call.runtime.workers(),
                       [call, request = std::move(request)]() -> Status {
                         call.reply.done(SBX_TRY(perform(call, request)));
                         return {};
                       });
  return {};
}

Status link_file(const Call& call, Fields& arguments) {
  using enum FileRequest::Action;
  bool hard = false;
  arguments.flag("hard", hard);
  return finish_and_use(
      call, arguments,
      {.action = hard ? HardLink : Link, .other = required_text(arguments, "target")});
}

Status get_file_metadata(const Call& call, Fields& arguments) {
  return finish_and_use(call, arguments, {.action = FileRequest::Action::Metadata});
}

Status set_file_metadata(const Call& call, Fields& arguments) {
  constexpr double kLatest = 9e9;  // its nanoseconds still fit in 63 bits
  const auto read = [&](const char* key, std::int64_t most) -> std::optional<std::uint32_t> {
    std::int64_t value = 0;
    if (!arguments.integer(key, value, 0, most)) return {};
    return static_cast<std::uint32_t>(value);
  };
  FileRequest request{.action = FileRequest::Action::SetMetadata,
                      .mode = read("mode", 07777),
                      .uid = read("uid", IdMap::kCount - 1),
                      .gid = read("gid", IdMap::kCount - 1),
                      .attributes = read_attributes(arguments)};
  arguments.wait("mtime", request.mtime);
  if (request.mtime > kLatest) arguments.fail("mtime", "expected at most 9e9 seconds");
  return finish_and_use(call, arguments, std::move(request));
}

}  // namespace sbx::runtime
