#!/bin/bash
# The default template's sudo. The host's cannot work in a sandbox, where its files are not root's.
user=root
reset=(--reset-env)
shell=()
while [[ ${1-} == -* ]]; do
  option=$1
  shift
  case $option in
  --) break ;;
  -u | --user) user=$1 && shift ;;
  --user=*) user=${option#*=} ;;
  -E | --preserve-env) reset=() ;;
  -i | --login) shell=(/bin/bash -l) ;;
  -s | --shell) shell=(/bin/bash) ;;
  -H | --set-home | -n | --non-interactive) ;;
  *) echo "sudo: this sandbox's sudo lacks the option $option" >&2 && exit 1 ;;
  esac
done
if ((${#shell[@]} && $#)); then shell+=(-c '"$@"' bash); fi
((${#shell[@]} || $#)) || { echo "usage: sudo [-E] [-i | -s] [-u USER] [NAME=VALUE]... COMMAND" >&2 && exit 1; }
group=$(id -g -- "$user") || exit 1
exec /opt/sudo/setpriv --reuid="$user" --regid="$group" --init-groups "${reset[@]}" env "${shell[@]}" "$@"
