#include "records.hpp"

#include "handles.hpp"

namespace sbx::node {
namespace {

// Longer text crosses as bytes and is decoded when first read: that keeps the event loop moving,
// and output too long for a string still arrives.
constexpr size_t kLongestEagerText = 1 << 20;

uint64_t count_or_zero(Value value) { return value.absent() ? 0 : value.count(); }

Value output_record(napi_env env, const sbx_output& output) {
  const std::string_view bytes(output.data, output.size);
  const std::string_view text(output.text, output.text_size);
  const Value record = Value::object(env);
  record.set("bytes", Value::buffer(env, bytes));
  record.set("total", static_cast<double>(output.total));
  if (text.size() <= kLongestEagerText) {
    record.set("text", text);
  } else {
    record.set("text", text == bytes ? record["bytes"] : Value::buffer(env, text));
  }
  return record;
}

Value result_record(napi_env env, const sbx_result& result) {
  const Value record = Value::object(env);
  record.set("reason", result.reason);
  record.set("exitCode", result.exit_code);
  record.set("signal", result.signal);
  record.set("truncated", result.truncated);
  record.set("restarted", result.restarted);
  record.set("out", output_record(env, result.out));
  record.set("err", output_record(env, result.err));
  record.set("duration", result.duration);
  record.set("cpuTime", result.cpu_time);
  record.set("peakMemory", static_cast<double>(result.peak_memory));
  if (result.json && *result.json) record.set("json", result.json);
  return record;
}

template <class T>
void set_handle(Value record, T* handle) {
  if (handle) record.set("handle", wrap(record.env(), own(handle)));
}

}  // namespace

const char* const* Command::List::fill(Value array) {
  if (array.absent()) return nullptr;
  texts = array.texts();
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  pointers.push_back(nullptr);
  return pointers.data();
}

Command::Command(Value record)
    : script_(record["script"].optional_text()),
      cwd_(record["cwd"].optional_text()),
      user_(record["user"].optional_text()) {
  command_.struct_size = sizeof command_;
  command_.script = c_str(script_);
  command_.cwd = c_str(cwd_);
  command_.user = c_str(user_);
  command_.argv = argv_.fill(record["argv"]);
  command_.env = env_.fill(record["env"]);
  if (const Value input = record["input"]; !input.absent()) {
    command_.input = input.bytes().data();
    command_.input_size = input.bytes().size();
  }
  command_.timeout = record["timeout"].number();
  command_.max_output = record["maxOutput"].count();
  command_.flags = static_cast<uint32_t>(record["flags"].count());
  command_.pty_rows = static_cast<uint16_t>(record["rows"].count());
  command_.pty_cols = static_cast<uint16_t>(record["cols"].count());
}

FileRequest::FileRequest(Value record)
    : path_(record["path"].text()),
      other_(record["other"].optional_text()),
      user_(record["user"].optional_text()) {
  request_.struct_size = sizeof request_;
  request_.action = static_cast<int32_t>(record["action"].count());
  request_.flags = static_cast<uint32_t>(count_or_zero(record["flags"]));
  request_.path = path_.c_str();
  request_.other = c_str(other_);
  request_.user = c_str(user_);
  request_.size = count_or_zero(record["size"]);
  request_.offset = count_or_zero(record["offset"]);
  request_.mode = count_or_zero(record["mode"]);
  if (const Value data = record["data"]; !data.absent()) {
    request_.data = data.bytes().data();
    request_.size = data.bytes().size();
  }
}

RuntimeOptions::RuntimeOptions(Value record)
    : state_dir_(record["stateDir"].optional_text()),
      config_json_(record["configJson"].optional_text()),
      config_path_(record["configPath"].optional_text()) {}

sbx_runtime_options RuntimeOptions::get() const {
  return {sizeof(sbx_runtime_options), c_str(state_dir_), c_str(config_json_), c_str(config_path_)};
}

Value event_record(napi_env env, sbx_event* event) {
  if (event->error) return failure_record(env, Failure::from(event->error));
  const Value record = Value::object(env);
  if (event->result) record.set("result", result_record(env, *event->result));
  if (event->json) record.set("json", event->json);
  if (event->data) record.set("data", Value::buffer(env, {event->data, event->size}));
  if (event->stream) {
    record.set("stream", event->stream);
    record.set("skipped", static_cast<double>(event->skipped));
  }
  if (event->kind == SBX_EVENT_DONE) {
    set_handle(record, sbx_event_take_sandbox(event));
    set_handle(record, sbx_event_take_process(event));
    set_handle(record, sbx_event_take_session(event));
    set_handle(record, sbx_event_take_follower(event));
    set_handle(record, sbx_event_take_writer(event));
    if (const int socket = sbx_event_take_socket(event); socket >= 0) record.set("socket", socket);
  }
  return record;
}

Value failure_record(napi_env env, const Failure& failure) {
  const Value error = Value::failure(env, failure);
  const Value record = Value::object(env);
  record.set("error", error);
  return record;
}

}  // namespace sbx::node
