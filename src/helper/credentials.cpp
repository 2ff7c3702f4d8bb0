#include "helper/credentials.hpp"

#include <grp.h>
#include <sys/prctl.h>

#include <csignal>

namespace sbx::helper {

Status Credentials::die_with_launcher() {
  // The launcher has one thread, so this is exact.
  SBX_TRY(check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl"));
  if (wait_readable(launcher_.get(), 0)) ::_exit(1);
  if (!has_image_) launcher_.reset();
  return {};
}

// The real and saved ids stay root's, which keeps the way back, and the other user out.
Status Credentials::enter(const Account& account) {
  dumpable_ = ::prctl(PR_GET_DUMPABLE) == 1 ? 1 : 0;
  SBX_TRY(check(::setgroups(account.groups.size(), account.groups.data()), "setgroups"));
  SBX_TRY(check(::setegid(account.gid), "setegid"));
  return check(::seteuid(account.uid), "seteuid");
}

// A daemon that cannot come back must not serve again.
void Credentials::leave() {
  if (::seteuid(0) != 0 || ::setegid(0) != 0 || ::setgroups(0, nullptr) != 0 ||
      ::prctl(PR_SET_DUMPABLE, dumpable_, 0, 0, 0) != 0 || !die_with_launcher()) {
    ::_exit(1);
  }
}

}  // namespace sbx::helper
