/* Compiles a program in a sandbox, sees its test fail, fixes it, and sees it pass.
 *
 *   cc -std=c99 build_and_test.c $(pkg-config --cflags --libs libsandbox)
 */
#include <sandbox/sandbox.h>
#include <stdio.h>
#include <string.h>

#define PROGRAM(expression)                            \
  "#include <stdio.h>\n"                               \
  "static int mean(int a, int b) { return " expression \
  "; }\n"                                              \
  "int main(void) {\n"                                 \
  "  printf(\"mean(2, 4) is %d\\n\", mean(2, 4));\n"   \
  "  return mean(2, 4) != 3;\n"                        \
  "}\n"

static sbx_code write_file(sbx_sandbox* sandbox, const char* path, const char* text,
                           sbx_error** error) {
  sbx_file_request request = {0};
  sbx_op* op = NULL;
  request.struct_size = sizeof request;
  request.action = SBX_FILE_WRITE;
  request.path = path;
  request.data = text;
  request.size = strlen(text);
  const sbx_code code = sbx_file_start(sandbox, &request, &op, error);
  return code != SBX_OK ? code : sbx_op_wait(op, NULL, error);
}

/* Prints the script's output as it arrives. Returns its exit code, or -1 if it could not run. */
static int run(sbx_sandbox* sandbox, const char* script, sbx_error** error) {
  sbx_command command = {0};
  sbx_op* op = NULL;
  sbx_event* event = NULL;
  int exit_code = -1;
  int done = 0;
  command.struct_size = sizeof command;
  command.script = script;
  command.flags = SBX_MERGE_STDERR | SBX_STREAM_STDOUT;

  printf("$ %s\n", script);
  if (sbx_run_start(sandbox, &command, &op, error) != SBX_OK) return -1;
  while (!done && sbx_op_next(op, SBX_NO_TIMEOUT, &event, error) == SBX_OK) {
    done = event->kind == SBX_EVENT_DONE;
    if (event->kind == SBX_EVENT_OUTPUT) {
      fwrite(event->data, 1, event->size, stdout);
    } else if (event->error != NULL) {
      fprintf(stderr, "%s\n", sbx_error_message(event->error));
    } else if (done) {
      exit_code = event->result->exit_code;
      printf("exit %d after %.1f ms\n", exit_code, event->result->duration * 1000);
    }
    sbx_event_free(event);
  }
  sbx_op_free(op);
  return exit_code;
}

int main(void) {
  const char* test = "cc mean.c -o mean && ./mean";
  sbx_runtime* runtime = NULL;
  sbx_sandbox* sandbox = NULL;
  sbx_error* error = NULL;

  const int fixed = sbx_runtime_open(NULL, &runtime, &error) == SBX_OK &&
                    sbx_claim(runtime, "{\"memory\": \"512M\"}", &sandbox, &error) == SBX_OK &&
                    write_file(sandbox, "mean.c", PROGRAM("a + b / 2"), &error) == SBX_OK &&
                    run(sandbox, test, &error) == 1 &&
                    write_file(sandbox, "mean.c", PROGRAM("(a + b) / 2"), &error) == SBX_OK &&
                    run(sandbox, test, &error) == 0;

  if (error != NULL) fprintf(stderr, "%s\n", sbx_error_message(error));
  sbx_error_free(error);
  sbx_sandbox_free(sandbox);
  /* Freeing the last handle closes the runtime, and with it the sandbox. */
  sbx_runtime_free(runtime);
  return fixed ? 0 : 1;
}
