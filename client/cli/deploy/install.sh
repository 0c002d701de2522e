# The device's side of farcall deploy. It runs in a temporary folder that holds what was sent:
# archive.tar.gz, runtimes/, settings/, service, and credentials/ if the device had none.
set -eu
trap '' HUP PIPE # A lost connection must not leave an upgrade half done.
root=$HOME/.farcall
mark="# farcall deploy --service"

fail() {
  echo "$@" >&2
  exit 1
}

# copy FOLDER FILE...: a pattern that matched nothing is skipped.
copy() {
  to=$1
  shift
  [ ! -e "$1" ] || cp -R "$@" "$to"
}

# The tier in the last `started` event of a log.
sandbox_in() {
  sed -n '/"event":"started"/s/.*"sandbox":"\([a-z]*\)".*/\1/p' "$1" | tail -n 1
}

# set_boot_entry [LINE]: puts the line in the user's crontab, in place of an earlier deploy's.
set_boot_entry() {
  crontab -l >table 2>why || grep -qiE 'no crontab|no such file' why || return
  { grep -vF "$mark" table || true; } >wanted
  [ $# = 0 ] || echo "$1 $mark" >>wanted
  [ "$(cat table)" = "$(cat wanted)" ] || crontab wanted
}

mkdir -p "$root"
# BusyBox may lack flock. The link names a process, so one that a power cut left is passed over.
if ! ln -s $$ "$root/lock" 2>/dev/null; then
  ! grep -qs install "/proc/$(readlink "$root/lock")/cmdline" ||
    fail "another farcall deploy is at work there"
  ln -sf $$ "$root/lock"
fi
trap 'rm -f "$root/lock"' EXIT

mkdir unpacked
tar -xzof archive.tar.gz -C unpacked
mv unpacked/farcall-* new
mkdir -p new/lib/farcall new/settings new/runtimes
copy new/settings "$root"/current/settings/*
copy new/settings settings/*
copy new/runtimes "$root"/current/runtimes/*
copy new/runtimes runtimes/*
for library in new/runtimes/*; do
  [ ! -e "$library" ] || cp -Rlf "$library" new/lib/farcall
done

# Before the old server is touched, see that the new one runs here, and with which sandbox.
mkfifo ready
new/bin/farcall-server --listen unix:probe --cache-dir cache --sandbox auto >ready 2>log &
read -r _ <ready || fail "the archive's server does not run there: $(cat log)"
kill $!
wait
allowed=$(sandbox_in log)

[ -d "$root/credentials" ] || mv credentials "$root"
chmod 700 service
mv service "$root"
was_running=false
! "$root/service" status >/dev/null || was_running=true
"$root/service" stop
[ ! -d "$root/current" ] || mv "$root/current" old
mv new "$root/current"

if ! listening=$("$root/service" start); then
  if [ -d old ]; then
    mv "$root/current" new
    mv old "$root/current"
    ! $was_running || "$root/service" start >/dev/null
    fail "The earlier installation is back. The device allows the sandbox '$allowed'."
  fi
  rm -f "$root"/current/settings/*
  fail "The files are installed, for ssh://. The device allows the sandbox '$allowed'."
fi
restarts=never
if [ -n "$listening" ] && grep -qsx yes "$root/current/settings/service"; then
  set_boot_entry '@reboot "$HOME/.farcall/service" keep' && restarts=boot || restarts=crash
elif grep -qsx yes old/settings/service; then
  set_boot_entry || true
fi
[ -z "$listening" ] || listening="$restarts $(sandbox_in "$root/log") ${listening#listening on }"
echo "farcall-installed $allowed $listening"
