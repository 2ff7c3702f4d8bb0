// Reading the audit log, while others may be writing it.
#pragma once

#include "control/audit.hpp"
#include "control/audit/format.hpp"

namespace sbx::control {

// A JSON array. Lines that are not events are left to verify_log.
Result<std::string> read_events(const std::string& directory, const AuditFilter& filter);
// `written` is an event that the caller knows the log to have had.
Result<std::vector<std::string>> verify_log(const std::string& directory, const Link& written);

}  // namespace sbx::control
