#include "instance/filters.hpp"

#include "isolation/filter.hpp"

namespace sbx::instance {

Result<std::string> Filters::get(Kind kind) {
  const std::lock_guard lock(mutex_);
  if (const auto known = compiled_.find(kind); known != compiled_.end()) return known->second;
  std::string program =
      SBX_TRY(kind == Kind::SetId     ? isolation::compile_set_id_filter()
              : kind == Kind::OneUser ? isolation::compile_one_user_filter()
                                      : isolation::compile_sandbox_filter(kind == Kind::Debug));
  return compiled_[kind] = std::move(program);
}

}  // namespace sbx::instance
