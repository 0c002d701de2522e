#!/bin/sh
# Starts and stops the server that farcall deploy put in this folder.
# Usage: service start|stop|status|keep
set -eu
umask 077
root=$(cd "$(dirname "$0")" && pwd -P)
settings=$root/current/settings
cd "$root"

# is_alive FILE TEXT: the number in the file may have gone to another process since.
is_alive() {
  [ -f "$1" ] && read -r pid <"$1" &&
    tr '\0' ' ' 2>/dev/null <"/proc/$pid/cmdline" | grep -qF "$2"
}
is_running() { is_alive pid " --credentials $root/credentials "; }
is_kept() { is_alive keeper "service keep " && [ "$pid" != $$ ]; }

# Becomes the server.
serve() {
  set -- --credentials "$root/credentials" "--listen=$listen"
  [ ! -f "$settings/sandbox" ] || set -- "$@" "--sandbox=$(cat "$settings/sandbox")"
  if [ -f "$settings/flags" ]; then
    while IFS= read -r word; do set -- "$@" "$word"; done <"$settings/flags"
  fi
  cd
  exec setsid "$root/current/bin/farcall-server" "$@"
}

# keep [FILE]: runs the server until it is stopped on purpose. The first one prints to FILE. One that
# keeps failing is tried less and less often, down to once a minute.
keep() {
  echo $$ >keeper
  output=${1:-address}
  pause=1
  trap 'set +eu; kill $! 2>/dev/null; wait; exit 0' TERM
  while :; do
    began=$(date +%s)
    serve </dev/null >"$output" 2>>log &
    echo $! >pid
    wait $! 2>/dev/null && return
    output=address
    [ $(($(date +%s) - began)) -lt 60 ] || pause=1
    sleep $pause &
    wait $!
    pause=$((pause < 30 ? 2 * pause : 60))
  done
}

# A second SIGTERM would cut the server's draining short, so a keeper is left to pass it on.
stop() {
  if is_kept || is_running; then kill "$pid"; fi
  while is_kept || is_running; do sleep 0.1; done
  rm -f pid keeper
}

start() {
  stop
  rm -f ready
  mkfifo ready
  if grep -qsx yes "$settings/service"; then
    setsid "$root/service" keep ready </dev/null >/dev/null 2>>log &
  else
    serve </dev/null >ready 2>>log &
    echo $! >pid
  fi
  head -n 1 <ready >address
  rm ready
  grep '^listening on ' address && return
  tail -n 1 log >&2
  stop
  return 1
}

listen=0.0.0.0:9470
[ ! -f "$settings/listen" ] || listen=$(cat "$settings/listen")

case ${1-} in
  start) if is_running; then cat address; elif [ "$listen" != none ]; then start; fi ;;
  keep) is_kept || is_running || [ "$listen" = none ] || keep "${2-}" ;;
  stop) stop ;;
  status) is_running && cat address || { echo stopped && exit 3; } ;;
  *)
    echo "usage: $0 start|stop|status|keep" >&2
    exit 2
    ;;
esac
