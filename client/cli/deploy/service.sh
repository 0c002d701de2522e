#!/bin/sh
# Starts and stops the server that farcall deploy put in this folder: service start|stop|status
set -eu
umask 077
root=$(cd "$(dirname "$0")" && pwd -P)
settings=$root/current/settings
cd "$root"

# The number in the file may have gone to another process since.
is_running() {
  [ -f pid ] && read -r pid <pid &&
    tr '\0' ' ' 2>/dev/null <"/proc/$pid/cmdline" | grep -qF " --credentials $root/credentials "
}

start() {
  listen=0.0.0.0:9470
  [ ! -f "$settings/listen" ] || listen=$(cat "$settings/listen")
  [ "$listen" != none ] || return 0
  set -- --credentials "$root/credentials" "--listen=$listen"
  [ ! -f "$settings/sandbox" ] || set -- "$@" "--sandbox=$(cat "$settings/sandbox")"
  if [ -f "$settings/flags" ]; then
    while IFS= read -r word; do set -- "$@" "$word"; done <"$settings/flags"
  fi
  rm -f ready
  mkfifo ready
  (cd && exec setsid "$root/current/bin/farcall-server" "$@") </dev/null >ready 2>>log &
  echo $! >pid
  head -n 1 <ready >address
  rm ready
  grep '^listening on ' address && return
  tail -n 1 log >&2
  rm pid
  return 1
}

case ${1-} in
  start) if is_running; then cat address; else start; fi ;;
  stop)
    ! is_running || kill "$pid"
    while is_running; do sleep 0.1; done
    rm -f pid
    ;;
  status) is_running && cat address || { echo stopped && exit 3; } ;;
  *)
    echo "usage: $0 start|stop|status" >&2
    exit 2
    ;;
esac
