#include "jobs.hpp"

#include <tuple>

#include "records.hpp"

namespace sbx::node {
namespace {

struct Job {
  std::function<Product()> work;
  Product product;
  std::optional<Failure> failure;
  napi_deferred deferred = nullptr;
  napi_async_work request = nullptr;
};

void execute_job(napi_env, void* data) {
  Job& job = *static_cast<Job*>(data);
  try {
    job.product = job.work();
  } catch (...) {
    job.failure = Failure::current();
  }
}

Value job_record(napi_env env, Job& job) {
  if (job.failure) return failure_record(env, *job.failure);
  if (job.product.event) return event_record(env, job.product.event.get());
  const Value record = Value::object(env);
  if (job.product.handle) record.set("handle", wrap(env, std::move(*job.product.handle)));
  return record;
}

void complete_job(napi_env env, napi_status, void* data) {
  const std::unique_ptr<Job> job(static_cast<Job*>(data));
  napi_delete_async_work(env, job->request);
  try {
    check(napi_resolve_deferred(env, job->deferred, job_record(env, *job).raw()));
  } catch (...) {  // NOLINT(bugprone-empty-catch)
    // Only a worker that is being terminated refuses, and then nobody is waiting.
  }
}

}  // namespace

Value run_job(napi_env env, std::function<Product()> work) {
  auto job = std::make_unique<Job>();
  job->work = std::move(work);
  napi_value promise = nullptr;
  check(napi_create_promise(env, &job->deferred, &promise));
  check(napi_create_async_work(env, nullptr, Value::of(env, "statesandbox").raw(), execute_job,
                               complete_job, job.get(), &job->request));
  check(napi_queue_async_work(env, job->request));
  std::ignore = job.release();  // complete_job owns it now
  return {env, promise};
}

}  // namespace sbx::node
