#include "session/protocol.hpp"

#include "base/json.hpp"
#include "session/cell.hpp"
#include "support/support.hpp"

namespace sbx::session {
using namespace std::string_literals;

TEST_CASE("frames are the same however their bytes are split") {
  const std::string bytes = "\0Va\xc0\x80z\0D0\0"s;
  for (std::size_t split = 0; split <= bytes.size(); ++split) {
    FrameReader reader;
    std::vector<Frame> frames = reader.feed(bytes.substr(0, split));
    for (Frame& frame : reader.feed(bytes.substr(split))) frames.push_back(std::move(frame));
    REQUIRE(frames.size() == 2);
    CHECK(frames[0].text == "a\0z"s);
    CHECK(frames[1].type == Frame::Type::Done);
  }
}

TEST_CASE("a frame past the limit is cut, and the next is whole") {
  FrameReader reader;
  reader.set_limit(4);
  const auto frames = reader.feed("V123456789\0D0\0"s);
  REQUIRE(frames.size() == 2);
  CHECK(frames[0].text == "1234");
  CHECK(frames[0].cut);
  CHECK(!frames[1].cut);
}

TEST_CASE("exports are read in each of bash's quotings, less arrays and unset names") {
  const auto exports = parse_exports(
      "declare -x A=\"a \\\"b\\\" \\$c\nd\"\n"
      "declare -rx B=$'\\t\\001\\'\\\\\\E'\n"
      "declare -ax C=([0]=\"x\ndeclare -x D=\\\"1\\\"\")\n"
      "declare -x E\n"
      "declare -x SHLVL=\"2\"\n"
      "declare -ix F=\"\"\n");
  const std::map<std::string, std::string> expected{
      {"A", "a \"b\" $c\nd"}, {"B", "\t\001'\\\033"}, {"F", ""}};
  CHECK(exports == expected);
}

TEST_CASE("a flood of empty outputs is bounded and reported") {
  CellReport cell(1000);
  for (int count = 0; count < 10'000; ++count) {
    cell.add({.type = Frame::Type::Output});
    cell.add({.type = Frame::Type::TextForm, .text = "\n"});
  }
  CHECK(cell.truncated());
  CHECK(cell.to_json().size() < 1000);
}

TEST_CASE("a binary form that is not base64 comes as text") {
  CellReport cell(1000);
  cell.add({.type = Frame::Type::BinaryForm, .text = "image/png\n!"});
  CHECK((*parse_json(cell.to_json()))["outputs"][0]["image/png"] == "!");
}

}  // namespace sbx::session
