// File operations, done by the daemon so that they have the sandbox's view and its user's rights.
#pragma once

#include "helper/helper.hpp"

namespace sbx::helper {

Result<Fd> open_file(const wire::OpenFile& request);
Status change_file(const wire::ChangeFile& request);
Result<wire::StatFile::Reply> stat_file(const wire::StatFile& request);

}  // namespace sbx::helper
