#include "files/watch_allowance.hpp"

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx::files {

Error no_more_watches(const std::string& setting) {
  return {Code::Busy,
          "the host can spare no more for watches: close one, or raise fs.inotify." + setting};
}

Result<WatchAllowance::Lease> WatchAllowance::take(const std::shared_ptr<Stock>& stock,
                                                   const std::string& tenant) {
  const std::lock_guard lock(stock->mutex);
  std::uint64_t& own = stock->held_by[tenant];
  const auto fits = [&] { return stock->held + (tenant.empty() ? 0 : own) < stock->most; };
  // The setting may have been raised since it was read.
  if (!fits()) {
    const std::string text =
        SBX_TRY(read_file(AT_FDCWD, std::string("/proc/sys/fs/inotify/") + stock->setting));
    stock->most = parse_integer<std::uint64_t>(trim(text)).value_or(0) / stock->divisor;
  }
  if (!fits()) return no_more_watches(stock->setting);
  ++own;
  ++stock->held;
  return Lease(nullptr, [stock, &own](void*) {
    const std::lock_guard giving_back(stock->mutex);
    --own;
    --stock->held;
  });
}

}  // namespace sbx::files
