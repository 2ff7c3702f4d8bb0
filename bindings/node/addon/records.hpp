// The C ABI's structs, to and from the plain objects that src/native.ts declares.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "value.hpp"

namespace sbx::node {

inline const char* c_str(const std::optional<std::string>& text) {
  return text ? text->c_str() : nullptr;
}

// An sbx_command, with the strings that it points into.
class Command {
 public:
  explicit Command(Value record);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  const sbx_command* get() const { return &command_; }

 private:
  struct List {
    std::vector<std::string> texts;
    std::vector<const char*> pointers;

    const char* const* fill(Value array);
  };

  std::optional<std::string> script_;
  std::optional<std::string> cwd_;
  std::optional<std::string> user_;
  List argv_;
  List env_;
  sbx_command command_{};
};

// An sbx_file_request, likewise.
class FileRequest {
 public:
  explicit FileRequest(Value record);
  FileRequest(const FileRequest&) = delete;
  FileRequest& operator=(const FileRequest&) = delete;

  const sbx_file_request* get() const { return &request_; }

 private:
  std::string path_;
  std::optional<std::string> other_;
  std::optional<std::string> user_;
  sbx_file_request request_{};
};

// Owns its strings, so that it can go to another thread.
class RuntimeOptions {
 public:
  explicit RuntimeOptions(Value record);

  sbx_runtime_options get() const;

 private:
  std::optional<std::string> state_dir_;
  std::optional<std::string> config_json_;
  std::optional<std::string> config_path_;
};

// Copies the event, and takes the handle that it delivers.
Value event_record(napi_env env, sbx_event* event);
Value failure_record(napi_env env, const Failure& failure);

}  // namespace sbx::node
