// JSON text, written directly: building a document for each event would cost more than the rest of
// the gate.
#pragma once

#include <string>
#include <string_view>

namespace sbx::control {

// As Detail::text treats its value.
void append_text(std::string& out, std::string_view value);
// To the microsecond.
void append_real(std::string& out, double value);

}  // namespace sbx::control
