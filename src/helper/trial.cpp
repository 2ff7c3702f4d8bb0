#include "helper/trial.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include "isolation/lockdown.hpp"

namespace sbx::helper {
namespace {

Result<int> try_landlock() {
  SBX_TRY(check(::mkdir("/dev/shm/before", 0700), "mkdir"));
  SBX_TRY(isolation::restrict_files({}));
  if (::mkdir("/dev/shm/after", 0700) == 0)
    return system_error("landlock", "has no effect", ENOTSUP);
  return isolation::landlock_abi();
}

Result<wire::Hello::Reply> try_inside(const isolation::Recipe& recipe, Fd gate) {
  const auto trees = SBX_TRY(await_trees(std::move(gate), recipe));
  SBX_TRY(isolation::enter_small_namespaces(recipe.address, recipe.prefix));
  SBX_TRY(isolation::become(isolation::kAgentId));
  SBX_TRY(isolation::enter_root(recipe, trees));
  SBX_TRY(isolation::open_low_ports());
  SBX_TRY(isolation::limit_shared_counts(0));
  SBX_TRY(isolation::lower_resource_limits());
  SBX_TRY(isolation::lock_down(recipe.filters, recipe.switches));
  wire::Hello::Reply found;
  const auto abi = try_landlock();
  if (abi) {
    found.landlock_abi = *abi;
  } else {
    found.landlock_problem = abi.error().message;
  }
  return found;
}

}  // namespace

Result<wire::Hello::Reply> try_sandbox(Namespaces& namespaces, const wire::Hello& hello) {
  using isolation::Entry;
  const isolation::Recipe recipe{
      .entries = {{Entry::Kind::Directory, "/proc"},
                  {Entry::Kind::Directory, "/dev/pts"},
                  {Entry::Kind::Directory, "/dev/mqueue"},
                  {Entry::Kind::Directory, "/dev/shm"}},
      .mounts = {{isolation::Mount::Kind::Device, "/dev/null", "/dev/null"}},
      .shm_size = 1 << 20,
      .address = 0xC6120001,
      .prefix = 15,
      .filters = {hello.sandbox_filter},
      .switches = static_cast<std::uint8_t>(hello.switches & isolation::kNoFilter)};

  FdPair sockets = SBX_TRY(make_socket_pair(SOCK_SEQPACKET));
  const Child child = SBX_TRY(namespaces.spawn(recipe, [&](Fd gate) {
    const auto found = try_inside(recipe, std::move(gate));
    (void)(found ? wire::send(sockets.second.get(), 0, *found)
                 : wire::send_failure(sockets.second.get(), 0, found.error()));
  }));
  sockets.second.reset();
  auto packet = wire::receive(sockets.first.get(), wire::Sender::Untrusted);
  ::waitpid(child.pid, nullptr, 0);
  return SBX_TRY(wire::to_answer<wire::Hello::Reply>(SBX_TRY(std::move(packet)))).value;
}

}  // namespace sbx::helper
