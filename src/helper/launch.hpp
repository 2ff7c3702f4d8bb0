// How a keeper starts one command.
#pragma once

#include "helper/helper.hpp"

namespace sbx::helper {

struct Launched {
  pid_t pid = 0;
  Fd terminal;  // its master, if it has one
};

// `given` become its descriptors, after those that `start` asks for. `null` is /dev/null,
// parked.
Result<Launched> launch(wire::Start& start, std::vector<Fd> given, int null);
// Moves a descriptor clear of the numbers that a command's will take.
Result<Fd> park(Fd fd);

}  // namespace sbx::helper
