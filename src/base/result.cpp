#include "base/result.hpp"

#include <clocale>
#include <cstring>

namespace sbx {

Error Error::within(std::string_view context) const {
  return {code, std::string(context) + ": " + message, number, step};
}

Error system_error(std::string_view step, std::string_view subject, int number) {
  std::string message(step);
  if (!subject.empty()) message.append(" ").append(subject);
  // In English, whatever the host's locale. glibc gives its one built-in "C", so none is freed.
  message.append(": ").append(::strerror_l(number, ::newlocale(LC_ALL_MASK, "C", nullptr)));
  if (number == EMFILE) message += " (raise the limit with `ulimit -n`)";
  return {Code::System, std::move(message), number, std::string(step)};
}

}  // namespace sbx
