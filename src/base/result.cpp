#include "base/result.hpp"

#include <cstring>

namespace sbx {

Error Error::within(std::string_view context) const {
  return {code, std::string(context) + ": " + message, number, step};
}

Error system_error(std::string_view step, std::string_view subject, int number) {
  std::string message(step);
  if (!subject.empty()) message.append(" ").append(subject);
  const char* description = strerrordesc_np(number);
  message.append(": ").append(description != nullptr ? description : "unknown error");
  if (number == EMFILE) message += " (raise the limit with `ulimit -n`)";
  return {Code::System, std::move(message), number, std::string(step)};
}

}  // namespace sbx
