/* libsandbox: warm, isolated Linux sandboxes. C99. The manual is docs/c-api.md.
 *
 * Ownership
 *   - Whatever arrives through an out parameter or a `take` function is yours. Release it once,
 *     with its `free` function, in any order. Every `free` function accepts NULL.
 *   - `close` ends a thing and may be repeated; `free` only drops a handle. A sandbox whose handles
 *     were all freed runs on until it is closed, or its runtime is.
 *   - Every handle, operation and event keeps its runtime open. The last one to go closes it, and
 *     that `free` blocks as sbx_runtime_close does.
 *   - Arguments are copied before a call returns. A `const` pointer that is returned, or is in an
 *     event, lives as long as the object it came from.
 *
 * Threads
 *   - Any function may be called from any thread, on one handle from several at once, except that
 *     nothing may use a handle while or after it is freed. The library never calls back.
 *   - A `_start` or waiting call may do the library's event-loop work on the calling thread, for at
 *     most about 10 ms a call, with that thread's signals blocked meanwhile. It does so only if the
 *     thread has 256 KiB of its own stack left.
 *   - A signal does not end a wait. Do not call from a signal handler, or leave a call by longjmp
 *     or pthread_cancel.
 *   - Handles do not cross fork(). In the child, calls on them that return a code fail with
 *     SBX_UNSUPPORTED, and freeing them does nothing. The child may open a runtime of its own.
 *     The library's descriptors are closed in the child, and sbx_queue_fd gives -1 there.
 *
 * Errors
 *   - A call returns SBX_OK or a code. On failure the pointers that it would give are NULL.
 *   - `error` may be NULL. If not, `*error` is always overwritten: with the cause, or with NULL on
 *     success or if no memory is left. NULL for anything that a call needs makes it fail.
 *   - What a command did, dying or timing out included, is a result and never an error. Failing to
 *     start it, for want of its argv[0] or its `cwd`, is an error.
 *
 * Operations
 *   - A function named `_start` does not wait for the work. It gives an operation, which yields any
 *     number of OUTPUT and PROGRESS events, then exactly one DONE event. Take them in one way: with
 *     sbx_op_next, sbx_op_wait or a queue. A failure may come from the call or in the DONE event.
 *
 * Growth
 *   - A struct that you fill starts with `struct_size`: zero the struct, then set that to its
 *     sizeof. Zero is each field's default. A non-zero field, a flag or a JSON key that this
 *     library does not know is refused, never ignored.
 *   - A struct that the library fills only gains fields at its end, which its `struct_size` covers.
 *     Hand back the library's own pointer, never a copy.
 *   - Sets of constants, names and JSON keys grow. Treat an unknown code as a failure, and skip an
 *     unknown event or key.
 *
 * JSON
 *   - All of it is UTF-8. You give an object, and NULL stands for "{}"; an answer may be any value.
 *     Bytes that are not UTF-8, in a path or an image, are written {"base64": "..."}.
 */
#ifndef SANDBOX_SANDBOX_H
#define SANDBOX_SANDBOX_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SBX_API __attribute__((visibility("default")))

/* Times are seconds, and sizes are bytes. These two mean "no bound". Any other negative time, or
 * NaN, is refused. */
#define SBX_NO_TIMEOUT (-1.0)
#define SBX_NO_LIMIT UINT64_MAX

typedef struct sbx_error sbx_error;
typedef struct sbx_runtime sbx_runtime;
typedef struct sbx_sandbox sbx_sandbox;
typedef struct sbx_process sbx_process;
typedef struct sbx_session sbx_session;
typedef struct sbx_follower sbx_follower;
typedef struct sbx_writer sbx_writer;
typedef struct sbx_op sbx_op;
typedef struct sbx_queue sbx_queue;

/* The library's version, as "major.minor.patch". */
SBX_API const char* sbx_version(void);

/* ---- Errors --------------------------------------------------------------------------------- */

typedef int32_t sbx_code;
enum {
  SBX_OK = 0,
  SBX_INTERNAL = 1, /* a fault in the library */
  SBX_SYSTEM = 2,   /* a system call failed, in a file operation for one: see the errno */
  SBX_INVALID_ARGUMENT = 3,
  SBX_NOT_FOUND = 4,
  SBX_UNSUPPORTED = 5, /* this host cannot do it; the message gives the cure */
  SBX_CLOSED = 6,      /* the sandbox, session or runtime has ended */
  SBX_BUSY = 7,
  SBX_TIMEOUT = 8, /* a wait ran out, and ended nothing */
  SBX_CANCELLED = 9,
  SBX_UNAUTHENTICATED = 10,
  SBX_FORBIDDEN = 11,
  SBX_QUOTA_EXCEEDED = 12,
  SBX_POLICY_DENIED = 13,
  SBX_CORRUPT = 14
};

/* Given NULL, these four return 0 or "". */
SBX_API sbx_code sbx_error_code(const sbx_error* error);
/* The errno behind the failure, or 0. */
SBX_API int sbx_error_errno(const sbx_error* error);
/* What failed, in a word or two; the rule for SBX_POLICY_DENIED, and the quota for
 * SBX_QUOTA_EXCEEDED. May be empty. */
SBX_API const char* sbx_error_step(const sbx_error* error);
/* A UTF-8 sentence for a person. */
SBX_API const char* sbx_error_message(const sbx_error* error);
SBX_API void sbx_error_free(sbx_error* error);

/* ---- Results and events --------------------------------------------------------------------- */

/* One stream of a finished command. `data` and `text` are each followed by a NUL. */
typedef struct sbx_output {
  const char* data; /* the exact bytes; past max_output, the head and then the tail */
  size_t size;
  const char* text; /* the same as valid UTF-8, with a mark where it was cut */
  size_t text_size;
  uint64_t total; /* how many bytes the command wrote */
} sbx_output;

typedef struct sbx_result {
  size_t struct_size;
  /* "exited", "signaled", "timeout", "out_of_memory", "disk_full" or "killed" */
  const char* reason;
  int32_t exit_code; /* 128 + n when signal n ended it */
  int32_t signal;    /* or 0 */
  int32_t truncated; /* a stream, or a part of a cell's `json`, was cut */
  int32_t restarted; /* the session lost its process, and has a new one */
  sbx_output out;
  sbx_output err;
  double duration;
  double cpu_time;     /* negative where the host cannot tell */
  int64_t peak_memory; /* of its largest process; negative where the host cannot tell */
  /* A JSON object. Each key may be absent: "denied" lists refused network destinations, and a cell
   * adds "value", "error" and "outputs". */
  const char* json;
} sbx_result;

enum {
  SBX_EVENT_DONE = 1,    /* the last event: `error`, or what the `_start` function promises */
  SBX_EVENT_OUTPUT = 2,  /* `stream` and `data` */
  SBX_EVENT_PROGRESS = 3 /* `json`: {"phase", "done", "total"} */
};
enum { SBX_STDOUT = 1, SBX_STDERR = 2 };

/* Fields that do not apply are zero, except that `data` is then "". */
typedef struct sbx_event {
  size_t struct_size;
  uint64_t tag; /* as given to sbx_queue_add */
  int32_t kind;
  int32_t stream;
  const char* data; /* followed by a NUL */
  size_t size;
  uint64_t skipped; /* bytes dropped just before `data` */
  const char* json;
  const sbx_result* result;
  const sbx_error* error; /* the event's: do not free it */
} sbx_event;

/* Each gives a new handle on what a DONE event delivers, or NULL if it delivers no such thing.
 * If the event is freed or dropped with nothing taken, a claimed or forked sandbox is closed, as is
 * a session, and a spawned process is killed. */
SBX_API sbx_sandbox* sbx_event_take_sandbox(sbx_event* event);
SBX_API sbx_process* sbx_event_take_process(sbx_event* event);
SBX_API sbx_session* sbx_event_take_session(sbx_event* event);
SBX_API sbx_follower* sbx_event_take_follower(sbx_event* event);
SBX_API sbx_writer* sbx_event_take_writer(sbx_event* event);
/* The stream socket that the method "connect" delivers: blocking, close-on-exec, and yours to
 * close. Only the first call gives it; otherwise -1. One that is never taken is closed with the
 * event. */
SBX_API int sbx_event_take_socket(sbx_event* event);
SBX_API void sbx_event_free(sbx_event* event);

/* ---- Operations and queues ------------------------------------------------------------------ */

/* Waits for the next event. A timeout of 0 polls; SBX_TIMEOUT means that none came. A failed
 * operation gives SBX_OK, and a DONE event with an `error`. */
SBX_API sbx_code sbx_op_next(sbx_op* op, double timeout, sbx_event** event, sbx_error** error);
/* Waits for the DONE event, dropping those before it, and frees `op` whatever it returns: to
 * cancel from another thread, wait with sbx_op_next instead. A failed operation is returned as this
 * call's failure. If `event` is NULL, the DONE event is dropped too. */
SBX_API sbx_code sbx_op_wait(sbx_op* op, sbx_event** event, sbx_error** error);
/* Asks the operation to stop; a running command is killed. The DONE event still comes, with
 * SBX_CANCELLED unless the work had finished. */
SBX_API void sbx_op_cancel(sbx_op* op);
/* Cancels the operation if it is unfinished, and drops its undelivered events. */
SBX_API void sbx_op_free(sbx_op* op);

/* A queue gathers the events of many operations, of any runtimes, for an event loop. */
SBX_API sbx_code sbx_queue_new(sbx_queue** queue, sbx_error** error);
/* Readable while an event waits, and at times when none does. Only poll it: do not read or close
 * it. */
SBX_API int sbx_queue_fd(const sbx_queue* queue);
/* Routes all of the operation's undelivered events to the queue, marked with `tag`. An operation
 * joins one queue, once. It is still yours to free, after its DONE event. */
SBX_API sbx_code sbx_queue_add(sbx_queue* queue, sbx_op* op, uint64_t tag, sbx_error** error);
/* As sbx_op_next. */
SBX_API sbx_code sbx_queue_next(sbx_queue* queue, double timeout, sbx_event** event,
                                sbx_error** error);
/* Neither cancels nor frees its operations, whose events can no longer be taken. */
SBX_API void sbx_queue_free(sbx_queue* queue);

/* ---- Runtimes ------------------------------------------------------------------------------- */

typedef struct sbx_runtime_options {
  size_t struct_size;
  const char* state_dir;   /* default: $STATESANDBOX_HOME, else the user's XDG state directory */
  const char* config_json; /* the configuration itself, */
  const char* config_path; /* or a TOML or JSON file that holds it */
} sbx_runtime_options;

/* Opens a runtime, and gives the operator's handle. Pools fill in the background. `options` may be
 * NULL. */
SBX_API sbx_code sbx_runtime_open(const sbx_runtime_options* options, sbx_runtime** runtime,
                                  sbx_error** error);
/* Gives a handle on the same runtime that acts with the token's tenant and scopes. Handles that
 * come from it do too. The token is checked on every call. */
SBX_API sbx_code sbx_runtime_client(sbx_runtime* runtime, const char* token, sbx_runtime** client,
                                    sbx_error** error);
/* Runs a named method of the runtime, such as "wait_ready", "stats" or "checkpoints.list"; the
 * manual lists them. DONE: `json`. */
SBX_API sbx_code sbx_runtime_call_start(sbx_runtime* runtime, const char* method,
                                        const char* arguments_json, sbx_op** op, sbx_error** error);
/* Closes every sandbox, and waits until they are gone. Does nothing on a client's handle. */
SBX_API void sbx_runtime_close(sbx_runtime* runtime);
SBX_API void sbx_runtime_free(sbx_runtime* runtime);

/* Tries each isolation layer on this host, even one where no runtime can open. `*event` is a DONE
 * event with the report in `json`. */
SBX_API sbx_code sbx_doctor(const sbx_runtime_options* options, sbx_event** event,
                            sbx_error** error);

/* ---- Sandboxes ------------------------------------------------------------------------------ */

/* Claims a sandbox. DONE: a sandbox. */
SBX_API sbx_code sbx_claim_start(sbx_runtime* runtime, const char* options_json, sbx_op** op,
                                 sbx_error** error);
/* The same, blocking. */
SBX_API sbx_code sbx_claim(sbx_runtime* runtime, const char* options_json, sbx_sandbox** sandbox,
                           sbx_error** error);
/* Gives a new handle on a running sandbox. */
SBX_API sbx_code sbx_sandbox_get(sbx_runtime* runtime, const char* id, sbx_sandbox** sandbox,
                                 sbx_error** error);

SBX_API const char* sbx_sandbox_id(const sbx_sandbox* sandbox);
/* Non-zero if it came from the pool. */
SBX_API int sbx_sandbox_warm(const sbx_sandbox* sandbox);
/* One of the things that the claim saw will not work, with its cure; NULL past the last. Each text
 * is UTF-8, and lasts as long as the handle. */
SBX_API const char* sbx_sandbox_warning(const sbx_sandbox* sandbox, uint64_t index);
/* Non-zero between the methods "pause" and "resume", unless it has closed. */
SBX_API int sbx_sandbox_paused(const sbx_sandbox* sandbox);
/* NULL while it runs; then "requested", "idle", "lifetime", "revoked" or "crashed". */
SBX_API const char* sbx_sandbox_close_reason(const sbx_sandbox* sandbox);

/* Runs a named method of the sandbox, such as "processes", "checkpoint" or "expose"; the manual
 * lists them. DONE: `json`, for "fork" a sandbox, and for "connect" a socket. */
SBX_API sbx_code sbx_sandbox_call_start(sbx_sandbox* sandbox, const char* method,
                                        const char* arguments_json, sbx_op** op, sbx_error** error);

/* Ends the sandbox. DONE comes once its processes are gone and its workspace is free. */
SBX_API sbx_code sbx_sandbox_close_start(sbx_sandbox* sandbox, sbx_op** op, sbx_error** error);
/* The same, blocking. */
SBX_API sbx_code sbx_sandbox_close(sbx_sandbox* sandbox, sbx_error** error);
SBX_API void sbx_sandbox_free(sbx_sandbox* sandbox);

/* ---- Commands ------------------------------------------------------------------------------- */

enum {
  SBX_MERGE_STDERR = 1 << 0,  /* stderr joins stdout */
  SBX_STREAM_STDOUT = 1 << 1, /* run: all of stdout also comes as OUTPUT events, which never split
                                 a UTF-8 character; the command waits for a slow reader */
  SBX_STREAM_STDERR = 1 << 2, /* run: the same for stderr */
  SBX_OPEN_STDIN = 1 << 3,    /* spawn: stdin is a pipe, fed by sbx_process_write_start */
  SBX_BLOCK_WRITER = 1 << 4   /* spawn: past max_output unread bytes, slow the writer and drop
                                 nothing, except while an expect or a wait is pending */
};

typedef struct sbx_command {
  size_t struct_size;
  const char* script;      /* a bash script, or a cell's code; */
  const char* const* argv; /* or a program and its arguments, ended by NULL */
  const char* cwd;         /* default: the workspace */
  const char* const* env;  /* "NAME=value" entries to add, ended by NULL */
  const void* input;       /* run: the whole of stdin; NULL gives /dev/null */
  size_t input_size;
  double timeout;      /* 0 is the default: 120 for run, none for spawn */
  uint64_t max_output; /* for each stream; default 10 MiB */
  uint32_t flags;
  uint16_t pty_rows; /* spawn: set both to run on a terminal */
  uint16_t pty_cols;
  /* A name or a uid, perhaps with ":group"; default: the sandbox's user. Without an image, any but
   * "agent" is SBX_UNSUPPORTED. */
  const char* user;
} sbx_command;

/* Reads a size as people type it: "512M", "512 MB", "1.5GiB". Units are powers of 1024. A
 * failure leaves `*bytes` alone. */
SBX_API sbx_code sbx_parse_size(const char* text, uint64_t* bytes, sbx_error** error);

/* Runs a command to its end. DONE: `result`. */
SBX_API sbx_code sbx_run_start(sbx_sandbox* sandbox, const sbx_command* command, sbx_op** op,
                               sbx_error** error);
/* The same, by sbx_op_wait: `*done` is the DONE event. */
SBX_API sbx_code sbx_run(sbx_sandbox* sandbox, const sbx_command* command, sbx_event** done,
                         sbx_error** error);

/* Starts a command in the background. DONE: a process. */
SBX_API sbx_code sbx_spawn_start(sbx_sandbox* sandbox, const sbx_command* command, sbx_op** op,
                                 sbx_error** error);
/* Finds a spawned process again. DONE: a process. */
SBX_API sbx_code sbx_process_get_start(sbx_sandbox* sandbox, const char* id, sbx_op** op,
                                       sbx_error** error);
SBX_API const char* sbx_process_id(const sbx_process* process);
/* The command's first process, as the sandbox numbers it. It means nothing on the host. 0 if the
 * command was killed as it started. */
SBX_API int32_t sbx_process_pid(const sbx_process* process);

/* In the next three, a timeout of 0 polls, and one that runs out gives SBX_TIMEOUT. */

/* Takes the next piece of output. DONE: `stream`, `data` and `skipped`; `stream` is 0 at the end.
 */
SBX_API sbx_code sbx_process_read_start(sbx_process* process, double timeout, sbx_op** op,
                                        sbx_error** error);
/* Takes output up to the end of the first match of an RE2 pattern. DONE: `data`, as valid UTF-8,
 * and `skipped`; SBX_NOT_FOUND if the output ends first. */
SBX_API sbx_code sbx_process_expect_start(sbx_process* process, const char* pattern, double timeout,
                                          sbx_op** op, sbx_error** error);
/* Waits for the process to end. DONE: `result`, with its output from the start, read or not. Unless
 * it only polls, it drains what is unread. */
SBX_API sbx_code sbx_process_wait_start(sbx_process* process, double timeout, sbx_op** op,
                                        sbx_error** error);

/* DONE comes once stdin, or the terminal, has taken every byte. */
SBX_API sbx_code sbx_process_write_start(sbx_process* process, const void* data, size_t size,
                                         sbx_op** op, sbx_error** error);
/* Ends stdin after what was written. On a terminal, types the end-of-file character, and repeats it
 * until the command ends or more is written. */
SBX_API sbx_code sbx_process_close_stdin_start(sbx_process* process, sbx_op** op,
                                               sbx_error** error);
SBX_API sbx_code sbx_process_resize_start(sbx_process* process, uint16_t rows, uint16_t cols,
                                          sbx_op** op, sbx_error** error);
/* Signals the command's process group. */
SBX_API sbx_code sbx_process_signal_start(sbx_process* process, int signal, sbx_op** op,
                                          sbx_error** error);
/* Ends the command and every descendant. DONE comes once they are gone. */
SBX_API sbx_code sbx_process_kill_start(sbx_process* process, sbx_op** op, sbx_error** error);
/* The process runs on. */
SBX_API void sbx_process_free(sbx_process* process);

/* Opens one more reader of the output, from now on. It takes nothing from other readers, and never
 * slows the process: past `max_output` unread bytes (0 is 10 MiB) the oldest go. A process has at
 * most 16, and then gives SBX_BUSY. DONE: a follower. */
SBX_API sbx_code sbx_process_follow_start(sbx_process* process, uint64_t max_output, sbx_op** op,
                                          sbx_error** error);
/* As sbx_process_read_start. */
SBX_API sbx_code sbx_follower_read_start(sbx_follower* follower, double timeout, sbx_op** op,
                                         sbx_error** error);
/* Drops what is unread. Pending and later reads give the end. */
SBX_API sbx_code sbx_follower_close_start(sbx_follower* follower, sbx_op** op, sbx_error** error);
/* A follower ends with its last handle and operation. */
SBX_API void sbx_follower_free(sbx_follower* follower);

/* ---- Sessions: shells and interpreters that keep their state -------------------------------- */

/* `kind` is "shell", "python" or "javascript". DONE: a session. */
SBX_API sbx_code sbx_session_open_start(sbx_sandbox* sandbox, const char* kind, sbx_op** op,
                                        sbx_error** error);
/* The same, for a session whose steps run as `user`, which is as in sbx_command and may be NULL. */
SBX_API sbx_code sbx_session_open_as_start(sbx_sandbox* sandbox, const char* kind, const char* user,
                                           sbx_op** op, sbx_error** error);
/* Runs `command->script` as the next step or cell; `argv`, `cwd`, `env` and `user` are refused.
 * Steps take turns. DONE: `result`. */
SBX_API sbx_code sbx_session_run_start(sbx_session* session, const sbx_command* command,
                                       sbx_op** op, sbx_error** error);
/* As sbx_spawn_start, with a shell's directory, exported variables and user. */
SBX_API sbx_code sbx_session_spawn_start(sbx_session* session, const sbx_command* command,
                                         sbx_op** op, sbx_error** error);
/* Interrupts the running step, and keeps the state. */
SBX_API sbx_code sbx_session_interrupt_start(sbx_session* session, sbx_op** op, sbx_error** error);
SBX_API sbx_code sbx_session_close_start(sbx_session* session, sbx_op** op, sbx_error** error);
/* The session lasts until its sandbox is closed. */
SBX_API void sbx_session_free(sbx_session* session);

/* Runs a cell in the sandbox's default interpreter for "python" or "javascript". DONE: `result`. */
SBX_API sbx_code sbx_run_code_start(sbx_sandbox* sandbox, const char* language,
                                    const sbx_command* command, sbx_op** op, sbx_error** error);

/* ---- Files ---------------------------------------------------------------------------------- */

/* An entry, in JSON, is {"name", "type", "size", "mode", "mtime"}. Each action takes `path`, and
 * the fields that it names. */
enum {
  SBX_FILE_READ = 1,     /* `offset`, `size`. DONE: `data` */
  SBX_FILE_WRITE = 2,    /* `data`, `size`, `mode`; makes parents */
  SBX_FILE_LIST = 3,     /* DONE: `json`, an array of entries, by name */
  SBX_FILE_STAT = 4,     /* DONE: `json`, an entry; a link describes itself */
  SBX_FILE_EXISTS = 5,   /* DONE: `json`, true or false */
  SBX_FILE_MKDIR = 6,    /* makes parents */
  SBX_FILE_REMOVE = 7,   /* SBX_FILE_RECURSIVE */
  SBX_FILE_RENAME = 8,   /* to `other` */
  SBX_FILE_UPLOAD = 9,   /* from the host's `other` */
  SBX_FILE_DOWNLOAD = 10 /* to the host's `other` */
};
enum {
  SBX_FILE_RECURSIVE = 1 << 0, /* remove a directory with all that it holds */
  SBX_FILE_SET_MODE = 1 << 1,  /* write: apply `mode`, which is otherwise ignored */
  SBX_FILE_SET_SIZE = 1 << 2,  /* read: at most `size` bytes, and otherwise to the end */
  SBX_FILE_APPEND = 1 << 3     /* write: add to the end of the file */
};

typedef struct sbx_file_request {
  size_t struct_size;
  int32_t action;
  uint32_t flags;
  const char* path; /* inside; a relative one starts at the workspace, and "~" is the home */
  const char* other;
  const void* data;
  uint64_t size;
  uint64_t offset;
  uint64_t mode;
  const char* user; /* whose rights and home apply, and who owns what is made; as in sbx_command */
} sbx_file_request;

SBX_API sbx_code sbx_file_start(sbx_sandbox* sandbox, const sbx_file_request* request, sbx_op** op,
                                sbx_error** error);

/* Begins an SBX_FILE_WRITE whose bytes come in pieces. `request` has that action, and no `data` or
 * SBX_FILE_APPEND. Nothing changes inside until the writer is closed. A sandbox has at most 64, and
 * then gives SBX_BUSY. DONE: a writer, whose calls run in the order that they were started. */
SBX_API sbx_code sbx_writer_open_start(sbx_sandbox* sandbox, const sbx_file_request* request,
                                       sbx_op** op, sbx_error** error);
/* If the operation fails, the bytes so far are dropped, and later writes and the close fail too. */
SBX_API sbx_code sbx_writer_write_start(sbx_writer* writer, const void* data, size_t size,
                                        sbx_op** op, sbx_error** error);
/* Writes the file. Once that has begun, a cancel does not stop it. */
SBX_API sbx_code sbx_writer_close_start(sbx_writer* writer, sbx_op** op, sbx_error** error);
/* Drops the bytes. Does nothing to a writer that has ended. */
SBX_API sbx_code sbx_writer_abort_start(sbx_writer* writer, sbx_op** op, sbx_error** error);
/* A writer that is still open is aborted with its last handle and operation. */
SBX_API void sbx_writer_free(sbx_writer* writer);

#ifdef __cplusplus
}
#endif
#endif
