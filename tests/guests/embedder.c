/* host_embedder MODE STATE_DIR CONFIG_JSON: a host process that tests can hobble or kill.
 *   doctor  prints the report.
 *   once    runs one command, or prints why it could not.
 *   churn   works, through any failure, until stdin ends; then as `once`.
 *   hold    makes a file call, prints a line, and keeps that sandbox until stdin ends. */
#include <poll.h>
#include <sandbox/sandbox.h>
#include <stdio.h>
#include <string.h>

static sbx_code work(sbx_runtime* runtime, sbx_error** error) {
  const sbx_command command = {
      .struct_size = sizeof command,
      .script = "mkdir -p a/b; echo x >a/b/c; chown -R 7 a; setsid sleep 60 &"};
  sbx_sandbox* sandbox = NULL;
  sbx_event* done = NULL;
  sbx_code code = sbx_claim(runtime, NULL, &sandbox, error);
  if (code == SBX_OK) code = sbx_run(sandbox, &command, &done, error);
  if (code == SBX_OK && done->result->exit_code != 0) code = SBX_INTERNAL;
  sbx_event_free(done);
  if (sandbox != NULL) sbx_sandbox_close(sandbox, NULL);
  sbx_sandbox_free(sandbox);
  return code;
}

static sbx_code hold(sbx_runtime* runtime, sbx_error** error) {
  const sbx_file_request request = {
      .struct_size = sizeof request, .action = SBX_FILE_MKDIR, .path = "made"};
  sbx_sandbox* sandbox = NULL;
  sbx_op* op = NULL;
  sbx_event* done = NULL;
  sbx_code code = sbx_claim(runtime, NULL, &sandbox, error);
  if (code == SBX_OK) code = sbx_file_start(sandbox, &request, &op, error);
  if (code == SBX_OK) code = sbx_op_next(op, SBX_NO_TIMEOUT, &done, error);
  if (code == SBX_OK && done->error != NULL) code = SBX_INTERNAL;
  puts("ready");
  fflush(stdout);
  poll(&(struct pollfd){0, POLLIN, 0}, 1, -1);
  sbx_event_free(done);
  sbx_op_free(op);
  sbx_sandbox_free(sandbox);
  return code;
}

int main(int argc, char** argv) {
  if (argc != 4) return 255;
  const sbx_runtime_options options = {sizeof options, argv[2], argv[3], NULL};
  sbx_error* error = NULL;
  sbx_event* report = NULL;
  sbx_runtime* runtime = NULL;
  sbx_code code = strcmp(argv[1], "doctor") == 0 ? sbx_doctor(&options, &report, &error)
                                                 : sbx_runtime_open(&options, &runtime, &error);
  if (runtime != NULL && strcmp(argv[1], "churn") == 0) {
    while (poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) == 0) work(runtime, NULL);
    /* What was being made when the blow fell may still fail. */
    work(runtime, NULL);
  }
  if (runtime != NULL) code = (strcmp(argv[1], "hold") == 0 ? hold : work)(runtime, &error);
  puts(report != NULL ? report->json : sbx_error_message(error));
  sbx_event_free(report);
  sbx_error_free(error);
  sbx_runtime_free(runtime);
  return code;
}
