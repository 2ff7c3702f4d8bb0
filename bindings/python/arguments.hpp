// Python values as the C ABI takes them. What C cannot carry raises an InvalidArgument that names
// the argument; every other check is the library's.
#pragma once

#include <pybind11/pybind11.h>
#include <sandbox/sandbox.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sbx::python {

namespace py = pybind11;

inline py::str decode(std::string_view bytes) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace");
  if (decoded == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(decoded);
}

[[noreturn]] inline void raise(sbx_code code, int number, const char* step,
                               std::string_view message) {
  const py::object error = py::module_::import("statesandbox._errors")
                               .attr("make_error")(code, number, decode(step), decode(message));
  PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
  throw py::error_already_set();
}

[[noreturn]] inline void raise(const sbx_error* error) {
  raise(sbx_error_code(error), sbx_error_errno(error), sbx_error_step(error),
        sbx_error_message(error));
}

[[noreturn]] inline void refuse(std::string_view name, const std::string& problem) {
  PyErr_Clear();
  raise(SBX_INVALID_ARGUMENT, 0, "", std::string(name) + ": " + problem);
}

[[noreturn]] inline void refuse_type(std::string_view name, const char* wanted, py::handle value) {
  refuse(name, std::string("expected ") + wanted + ", not " + Py_TYPE(value.ptr())->tp_name);
}

// Text as UTF-8, with the surrogates that stand for undecodable bytes turned back into those.
inline py::bytes encode(py::handle value, std::string_view name) {
  PyObject* encoded = PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) refuse(name, "holds a lone surrogate, which has no UTF-8 form");
  return py::reinterpret_steal<py::bytes>(encoded);
}

// From a str, bytes or a path.
inline std::string text(py::handle value, std::string_view name) {
  auto plain = py::reinterpret_steal<py::object>(PyOS_FSPath(value.ptr()));
  if (!plain) refuse_type(name, "text", value);
  std::string bytes = PyUnicode_Check(plain.ptr()) ? encode(plain, name) : py::bytes(plain);
  if (bytes.find('\0') != std::string::npos) refuse(name, "must not hold a NUL character");
  return bytes;
}

class OptionalText {
 public:
  OptionalText() = default;
  OptionalText(py::handle value, std::string_view name) {
    if (!value.is_none()) text_ = text(value, name);
  }
  [[nodiscard]] const char* get() const { return text_ ? text_->c_str() : nullptr; }

 private:
  std::optional<std::string> text_;
};

// A user's name, or a uid, which may be an int. None is the sandbox's own user.
inline OptionalText user_text(py::handle value) {
  if (value.is_none() || PyUnicode_Check(value.ptr())) return {value, "user"};
  if (!PyLong_Check(value.ptr()) || PyBool_Check(value.ptr()))
    refuse_type("user", "a name or a uid", value);
  return {py::str(value), "user"};
}

// A view of text or of anything bytes-like.
class Data {
 public:
  Data(py::handle value, std::string_view name) {
    const py::object bytes = PyUnicode_Check(value.ptr())
                                 ? encode(value, name)
                                 : py::reinterpret_borrow<py::object>(value);
    if (PyObject_GetBuffer(bytes.ptr(), &view_, PyBUF_SIMPLE) != 0) {
      refuse_type(name, "text or contiguous bytes", value);
    }
  }
  Data(const Data&) = delete;
  Data& operator=(const Data&) = delete;
  ~Data() { PyBuffer_Release(&view_); }

  // Never NULL, which the library reads as "no input".
  [[nodiscard]] const void* get() const { return view_.len > 0 ? view_.buf : ""; }
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(view_.len); }

 private:
  Py_buffer view_{};
};

template <class T>
T integer(py::handle value, std::string_view name, std::uint64_t least = 0) {
  const auto index = py::reinterpret_steal<py::object>(PyNumber_Index(value.ptr()));
  if (!index || PyBool_Check(value.ptr())) refuse_type(name, "an integer", value);
  constexpr auto kMost = static_cast<std::uint64_t>(std::numeric_limits<T>::max());
  const std::uint64_t number = PyLong_AsUnsignedLongLong(index.ptr());
  if (PyErr_Occurred() != nullptr || number < least || number > kMost) {
    refuse(name, "must be from " + std::to_string(least) + " to " + std::to_string(kMost));
  }
  return static_cast<T>(number);
}

// The timeout of a wait, where zero polls.
inline double wait_timeout(py::handle value) {
  if (value.is_none()) return SBX_NO_TIMEOUT;
  const double seconds = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr || PyBool_Check(value.ptr())) {
    refuse_type("timeout", "seconds or None", value);
  }
  if (std::isnan(seconds) || seconds < 0) refuse("timeout", "must not be negative or NaN");
  return std::isinf(seconds) ? SBX_NO_TIMEOUT : seconds;
}

inline double command_timeout(py::handle value) {
  const double seconds = wait_timeout(value);
  if (seconds == 0) refuse("timeout", "must be more than zero; pass None for no timeout");
  return seconds;
}

inline std::uint64_t output_limit(py::handle value) {
  if (value.is_none()) return SBX_NO_LIMIT;
  std::uint64_t bytes = 0;
  if (!PyUnicode_Check(value.ptr())) {
    bytes = integer<std::uint64_t>(value, "max_output");
  } else if (sbx_error* error = nullptr;
             sbx_parse_size(text(value, "max_output").c_str(), &bytes, &error) != SBX_OK) {
    const std::string problem = sbx_error_message(error);
    sbx_error_free(error);
    refuse("max_output", problem);
  }
  if (bytes == 0) refuse("max_output", "must be more than zero; pass None for no limit");
  return bytes;
}

// An array of strings, ended by NULL.
class TextArray {
 public:
  void add(std::string item) { items_.push_back(std::move(item)); }
  const char* const* finish() {
    for (const std::string& item : items_) pointers_.push_back(item.c_str());
    pointers_.push_back(nullptr);
    return pointers_.data();
  }

 private:
  std::vector<std::string> items_;
  std::vector<const char*> pointers_;
};

// An sbx_command, and everything that it points to.
class Command {
 public:
  Command(const char* name, py::handle cmd, py::handle cwd, py::handle env, py::handle input,
          py::handle timeout, py::handle max_output, std::uint32_t flags, py::handle pty,
          py::handle user)
      : cwd_(cwd, "cwd"), user_(user_text(user)) {
    command_.struct_size = sizeof command_;
    set_program(cmd, name);
    command_.cwd = cwd_.get();
    command_.user = user_.get();
    if (!env.is_none()) set_environment(env);
    if (!input.is_none()) {
      input_.emplace(input, "input");
      command_.input = input_->get();
      command_.input_size = input_->size();
    }
    command_.timeout = command_timeout(timeout);
    command_.max_output = output_limit(max_output);
    command_.flags = flags;
    if (!pty.is_none()) set_terminal(pty);
  }

  [[nodiscard]] const sbx_command* get() const { return &command_; }

 private:
  static bool is_list(py::handle value) {
    return PySequence_Check(value.ptr()) && !PyUnicode_Check(value.ptr()) &&
           !PyBytes_Check(value.ptr());
  }

  void set_program(py::handle cmd, const std::string& name) {
    if (is_list(cmd)) {
      std::size_t position = 0;
      for (const py::handle item : cmd) {
        argv_.add(text(item, name + "[" + std::to_string(position++) + "]"));
      }
      command_.argv = argv_.finish();
    } else if (PyUnicode_Check(cmd.ptr()) || PyBytes_Check(cmd.ptr())) {
      script_ = text(cmd, name);
      command_.script = script_.c_str();
    } else {
      // A path too: as a script, its spaces and dollar signs would be read by the shell.
      refuse_type(name, "a string or a list", cmd);
    }
  }

  void set_environment(py::handle env) {
    if (!py::hasattr(env, "keys")) refuse_type("env", "a mapping", env);
    for (const py::handle key : env) {
      const std::string name = text(key, "env");
      if (name.empty() || name.find('=') != std::string::npos) {
        refuse("env", "\"" + name + "\" is not a variable's name");
      }
      const py::object value = env[key];
      env_.add(name + "=" + text(value, "env[\"" + name + "\"]"));
    }
    command_.env = env_.finish();
  }

  void set_terminal(py::handle pty) {
    if (!is_list(pty) || py::len(pty) != 2) refuse("pty", "expected (rows, cols)");
    const py::tuple size(py::reinterpret_borrow<py::object>(pty));
    command_.pty_rows = integer<std::uint16_t>(size[0], "pty rows", 1);
    command_.pty_cols = integer<std::uint16_t>(size[1], "pty cols", 1);
  }

  sbx_command command_{};
  std::string script_;
  TextArray argv_;
  TextArray env_;
  OptionalText cwd_;
  OptionalText user_;
  std::optional<Data> input_;
};

}  // namespace sbx::python
