# The driver of a persistent shell. protocol.hpp describes the channel and its frames.
#
# Bash reads its commands from the channel, on descriptor 0, so that a step runs at the top level:
# in no function, where `declare` would be local, and in no loop that `break` could leave. For each
# step the host sends three lines:
#
#   1. an `eval` of a call to __sbx_begin and then the script, with 0, 1 and 2 redirected to 40;
#   2. a call to __sbx_end, whose last act is to swallow the third;
#   3. a syntax error. A shell that can no longer run line 2 (`set -n`, `enable -n`) reaches it and
#      exits, so the host never waits on one that will not answer.
#
# Descriptor 40 is /dev/null. Redirecting from it makes bash save the originals just above it,
# close-on-exec and clear of the numbers that scripts use: during a step the channel is 41.
# Nothing here forks, or depends on a variable, an option or an alias that a step can set.

# Arguments: the holder's pid, its descriptors for stdin and stderr, and whether to pass over the
# news of jobs that a timeout killed.
__sbx_begin() {
  builtin local __sbx_mark __sbx_input=/dev/null
  [[ $2 == 0 ]] || __sbx_input=/proc/$1/fd/$2
  [[ $4 == 0 ]] || builtin jobs
  if ! command exec 44<"$__sbx_input" 45>|"/proc/$1/fd/5" 46>|"/proc/$1/fd/$3"; then
    builtin printf 'L\0' >&41
    __sbx_abandon
  fi
  IFS='' TMOUT='' builtin read -r __sbx_mark </proc/loadavg
  builtin printf 'S%s\0' "${__sbx_mark##* }" >&41
  # Last, so that `set -x` shows nothing of this file.
  command exec <&44- >&45- 2>&46- 40>&-
}

__sbx_end() {
  builtin local __sbx_status="$1" __sbx_line
  # These two are the way past every other function, so a step cannot keep them for itself.
  [[ ${__sbx_status-} ]] || unset -f builtin
  builtin unset -f command
  command exec 40<>/dev/null 44<&- 45>&- 46>&-
  builtin trap -- '\__sbx_interrupt 2>/dev/null' URG
  __sbx_report 0 &&
    TMOUT='' builtin read -r __sbx_line &&
    builtin printf 'D%s\0' "$1" >&0
}

# What a successor, or a spawned command, starts from. Each command is redirected by itself, so
# that what a DEBUG trap prints stays off the channel.
__sbx_report() {
  builtin printf 'C' >&"$1" && builtin pwd >&"$1"
  builtin printf '\0E' >&"$1" && builtin declare -px >&"$1" && builtin printf '\0' >&"$1"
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

readonly -f __sbx_begin __sbx_end __sbx_report __sbx_abandon __sbx_interrupt __sbx_exit
shopt -s expand_aliases
# The host interrupts with URG, which scripts leave alone and other programs ignore. Bash sends
# itself INT when that ends a command substitution.
trap '\__sbx_interrupt 2>/dev/null' INT URG
trap '{ \__sbx_exit; } 2>/dev/null' EXIT
BASH_ARGV0=bash
exec >/dev/null 2>&1 3<&- 4<&- 40<>/dev/null
printf '\0R\0' >&0
