// Lets an ordinary user's host work on the files of its sandboxes' other users.
//
// That takes capabilities in the launcher's user namespace, which no thread can enter. So the work
// runs in a task that shares the host's memory and descriptors, as the child of posix_spawn does,
// and stands in for the calling thread: that one is suspended, and lends its stack and its
// thread-local storage. The task sends no SIGCHLD, and dies with the host.
#pragma once

#include <functional>

#include "base/result.hpp"

namespace sbx::link {

// `work` may take locks, call this again, and start threads that it joins. It must start none that
// outlives it, and so must not post to loop::Workers.
Status run_in_user_namespace(int users, const std::function<Status()>& work);

}  // namespace sbx::link
