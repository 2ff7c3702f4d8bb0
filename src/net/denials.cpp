#include "net/denials.hpp"

#include <linux/filter.h>
#include <netinet/in.h>

#include <array>

#include "net/reader.hpp"

namespace sbx::net {

Result<Fd> make_reset_tap(const SocketMaker& inside, const Range& range) {
  Fd tap = SBX_TRY(inside(AF_INET, SOCK_RAW, IPPROTO_TCP, std::nullopt));
  // The answer to a SYN for a closed port has the flags RST and ACK, and sequence number 0.
  std::array<sock_filter, 10> program = {{
      BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),  // X = the IP header's length
      BPF_STMT(BPF_LD | BPF_B | BPF_IND, 13),  // flags
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0x14, 0, 6),
      BPF_STMT(BPF_LD | BPF_W | BPF_IND, 4),  // sequence number
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 12),  // source address
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~(range.size() - 1)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, range.base, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, 64),
      BPF_STMT(BPF_RET | BPF_K, 0),
  }};
  const sock_fprog filter{program.size(), program.data()};
  SBX_TRY(check(::setsockopt(tap.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter),
                "attach socket filter"));
  return tap;
}

void Denials::add(const std::string& destination) {
  const std::lock_guard lock(mutex_);
  add_locked(destination);
}

void Denials::add_locked(const std::string& destination) {
  std::erase_if(kept_, [&](const auto& entry) { return entry.second == destination; });
  if (kept_.size() == kMostKept) kept_.erase(kept_.begin());
  kept_.emplace_back(++clock_, destination);
}

std::uint64_t Denials::mark() {
  const std::lock_guard lock(mutex_);
  read_tap();
  return clock_;
}

std::vector<std::string> Denials::since(std::uint64_t mark) {
  const std::lock_guard lock(mutex_);
  read_tap();
  std::vector<std::string> destinations;
  for (const auto& [time, destination] : kept_) {
    if (time > mark) destinations.push_back(destination);
  }
  return destinations;
}

void Denials::set_tap(int tap) {
  const std::lock_guard lock(mutex_);
  tap_ = tap;
}

void Denials::set_name(std::uint32_t address, const std::optional<std::string>& name) {
  const std::lock_guard lock(mutex_);
  if (name) {
    names_[address] = *name;
  } else {
    names_.erase(address);
  }
}

std::vector<std::string> Denials::take_tapped() {
  const std::lock_guard lock(mutex_);
  read_tap();
  return std::exchange(tapped_, {});
}

void Denials::read_tap() {
  constexpr int kMostAtOnce = 16;
  constexpr std::size_t kMostUntaken = 1024;
  std::array<char, 64> packet{};
  for (int i = 0; tap_ >= 0 && i < kMostAtOnce && tapped_.size() < kMostUntaken; ++i) {
    const ssize_t size = ::recv(tap_, packet.data(), packet.size(), MSG_DONTWAIT);
    if (size < 0) return;
    // The kernel wrote this packet, and gives it no IP options.
    Reader reader({packet.data(), static_cast<std::size_t>(size)});
    reader.bytes(12);
    const std::uint32_t address = reader.number(4);
    reader.bytes(4);
    const auto port = static_cast<std::uint16_t>(reader.number(2));
    const auto name = names_.find(address);
    tapped_.push_back(
        with_port(name != names_.end() ? name->second : Address::v4(address).text(), port));
    add_locked(tapped_.back());
  }
}

}  // namespace sbx::net
