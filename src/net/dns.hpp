// The little of DNS that a sandbox's resolver speaks: one question in, at most one address out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sbx::net {

struct Query {
  std::uint16_t id = 0;
  bool recursion_desired = false;
  std::string question;  // as it came, since clients check that its case is kept
  // Lower case. A byte that no host name holds, even a dot inside a label, is written as \xNN.
  std::string name;
  bool wants_address = false;  // type A, class IN
};

enum class Rcode : std::uint8_t { NoError = 0, ServerFailure = 2, NoSuchName = 3 };

// How long a client may keep an answer.
inline constexpr std::uint32_t kAnswerSeconds = 1;

// Nothing for what is not a standard query with one question.
std::optional<Query> parse_query(std::string_view packet);
std::string make_answer(const Query& query, Rcode code, std::optional<std::uint32_t> address = {});

}  // namespace sbx::net
