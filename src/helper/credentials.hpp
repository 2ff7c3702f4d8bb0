// The daemon's own identity, which with an image it changes for a moment to act for another user.
#pragma once

#include "base/fd.hpp"
#include "helper/accounts.hpp"

namespace sbx::helper {

class Credentials {
 public:
  // `launcher` is its pidfd.
  Credentials(Fd launcher, bool has_image)
      : launcher_(std::move(launcher)), has_image_(has_image) {}

  // Has this process end with the launcher. Any change of user undoes that.
  Status die_with_launcher();

  // Runs `work` with the account's rights alone. Without an image there is only one account.
  template <class Work>
  auto act_as(const Account& account, Work work) -> decltype(work()) {
    if (!has_image_) return work();
    const Status entered = enter(account);
    decltype(work()) result = entered ? work() : entered.error();
    leave();
    return result;
  }

 private:
  Status enter(const Account& account);
  void leave();

  Fd launcher_;
  bool has_image_;
  int dumpable_ = 0;
};

}  // namespace sbx::helper
