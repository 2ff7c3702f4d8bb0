// A shared library that is loaded at first use, so that a program with no need of it never pays.
// With SBX_LINK_ALL it is linked instead: a wheel carries its own copy, under another name.
#pragma once

#include <dlfcn.h>

#include <string>

#include "base/result.hpp"

namespace sbx {

// The base of a table of functions, each declared with SBX_FUNCTION. It is never unloaded.
class Library {
 public:
  // `users` is what needs it, in the plural: "images".
  Library(const char* users, const char* file, const char* package)
      : users_(users), file_(file), package_(package) {}

  // Unsupported, unless the library and all of the table's functions were found.
  Status check() const {
    if (missing_ == nullptr) return {};
    const std::string problem =
        handle_ == nullptr ? "cannot be loaded" : "is too old to have " + std::string(missing_);
    return Error{Code::Unsupported, std::string(users_) + " need " + file_ + ", which " + problem +
                                        ": install the package " + package_};
  }

 protected:
  void* find(const char* name) {
    if (handle_ == nullptr && missing_ == nullptr) handle_ = ::dlopen(file_, RTLD_NOW | RTLD_LOCAL);
    void* function = handle_ == nullptr ? nullptr : ::dlsym(handle_, name);
    if (function == nullptr) missing_ = name;
    return function;
  }

 private:
  const char* users_;
  const char* file_;
  const char* package_;
  void* handle_ = nullptr;
  const char* missing_ = nullptr;
};

}  // namespace sbx

// The member `name`, for the library's function `prefix_name`.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a member
#ifdef SBX_LINK_ALL
#define SBX_FUNCTION(prefix, name) decltype(&::prefix##_##name) name = &::prefix##_##name
#else
#define SBX_FUNCTION(prefix, name)    \
  decltype(&::prefix##_##name) name = \
      reinterpret_cast<decltype(&::prefix##_##name)>(find(#prefix "_" #name))
#endif
// NOLINTEND(bugprone-macro-parentheses)
