# The driver of a persistent shell. protocol.hpp describes the channel and its frames.
#
# Bash reads its commands from the channel, on descriptor 0, so that a step runs at the top level:
# in no function, where `declare` would be local, and in no loop that `break` could leave. For each
# step the host sends three lines:
#
#   1. an `eval` of a call to __sbx_begin and then the script, with 0, 1 and 2 redirected to 40; and
#      a call to __sbx_end, whose last act is to swallow the other two lines;
#   2. that call again, for when bash has dropped the rest of line 1;
#   3. a syntax error. A shell that can no longer make the call (`set -n`, `enable -n`) reaches it
#      and exits, so the host never waits on one that will not answer.
#
# Descriptor 40 is /dev/null. Redirecting from it makes bash save the originals just above it,
# close-on-exec and clear of the numbers that scripts use: during a step the channel is 41.
# Nothing here forks, or depends on a variable, an option or an alias that a step can set.

# The paths of stdin, stdout and stderr. A fourth argument passes over the news of jobs that a
# timeout killed.
__sbx_begin() {
  builtin printf 'S\0' >&41
  (($# == 3)) || builtin jobs
  # Last, so that `set -x` shows nothing of this file.
  command exec <"$1" >|"$2" 2>|"$3" 40>&- || __sbx_lost
}

__sbx_lost() {
  builtin printf 'L\0' >&41
  __sbx_abandon
}

__sbx_end() {
  builtin local __sbx_line=''
  # `builtin` and `command` are the way past every other function, so no step can keep those names.
  [[ ${__sbx_line+set} ]] || unset -f builtin
  __sbx_report 0 && builtin printf 'D%s\0' "$1" >&0 &&
    TMOUT='' builtin read -r -d ';' __sbx_line
}

# Line 2, which may hold no quote; see below.
__sbx_late() {
  __sbx_end "$?"
}

# The host calls this before each step but the first, to undo what the last may have done.
__sbx_rest() {
  builtin local __sbx_line=''
  builtin unset -f command
  # After an unclosed `$(`, bash 5.2 writes outside its memory at the next quote that it parses.
  # Another syntax error puts its parser right.
  command eval ')' || builtin :
  command exec 40<>/dev/null
  builtin trap -- '\__sbx_interrupt 2>/dev/null' URG
  IFS='' TMOUT='' builtin read -r __sbx_line </proc/loadavg
  builtin printf 'R%s\0' "${__sbx_line##* }" >&0
}

# Before a step, while the disk is full, and once it no longer is. The trap lets the shell outlive a
# write of its own.
__sbx_full() {
  builtin trap -- '\builtin :' XFSZ
  builtin ulimit -S -f 0
}

__sbx_freed() {
  builtin ulimit -S -f hard
  builtin trap - XFSZ
}

# To descriptor $1: what a successor, or a spawned command, starts from.
__sbx_report() {
  if [[ $- == *T* ]]; then
    # A DEBUG trap would run in __sbx_state too, and print to the channel.
    builtin local -
    builtin set +T
  fi
  __sbx_state >&"$1"
}

__sbx_state() {
  builtin printf C && builtin pwd
  builtin printf '\0E' && builtin declare -px && builtin printf '\0'
}

# Too many arguments is the one error on which bash drops the whole command that it is running,
# through every function, loop and sourced file, and lives on.
__sbx_abandon() {
  builtin shift 1 1
}

# A signal that comes late finds no step, and does nothing.
__sbx_interrupt() {
  [[ ! -S /proc/self/fd/41 ]] || __sbx_abandon
}

__sbx_exit() {
  [[ ! -S /proc/self/fd/41 ]] || __sbx_report 41
}

readonly -f __sbx_{begin,lost,end,late,rest,full,freed,report,state,abandon,interrupt,exit}
shopt -s expand_aliases
# The host interrupts with URG, which scripts leave alone and other programs ignore. Bash sends
# itself INT when that ends a command substitution.
trap '\__sbx_interrupt 2>/dev/null' INT URG
trap '{ \__sbx_exit; } 2>/dev/null' EXIT
BASH_ARGV0=bash
exec >/dev/null 2>&1 3<&- 4<&- 40<>/dev/null
printf '\0R\0' >&0
