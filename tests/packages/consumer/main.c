/* Runs its argument as a script in a sandbox, and prints the output. */
#include <sandbox/sandbox.h>
#include <stdio.h>

int main(int argc, char** argv) {
  sbx_command command = {.struct_size = sizeof command, .script = argc > 1 ? argv[1] : ""};
  sbx_error* error = NULL;
  sbx_runtime* runtime = NULL;
  sbx_sandbox* sandbox = NULL;
  sbx_event* done = NULL;

  const int failed = sbx_runtime_open(NULL, &runtime, &error) != SBX_OK ||
                     sbx_claim(runtime, NULL, &sandbox, &error) != SBX_OK ||
                     sbx_run(sandbox, &command, &done, &error) != SBX_OK;
  if (failed) {
    fprintf(stderr, "%s\n", sbx_error_message(error));
  } else {
    fputs(done->result->out.text, stdout);
  }
  sbx_error_free(error);
  sbx_event_free(done);
  sbx_sandbox_free(sandbox);
  sbx_runtime_free(runtime);
  return failed;
}
