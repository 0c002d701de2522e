# Formatting and static checks, for ./dev.

# sources PATTERN [FILE...]: those of the files, or of all the project's, that match.
sources() {
  git ls-files --cached --others --exclude-standard -- "${@:2}" | grep -E "$1" || true
}

format() {
  install_packages clang-format-16
  install_python
  sources '\.(c|cc|h)$' | xargs -r clang-format-16 -i
  .venv/bin/ruff format -q
  .venv/bin/ruff check -q --fix-only
}

# tidy_units [FILE...]: what clang-tidy must read to see those files. That is the unity file of each
# one's target, or else the file itself. A file of no target is an error, because clang-tidy would
# borrow the flags of any other.
tidy_units() {
  local file units
  mapfile -t units < <(grep -oP '"file": "\K.*/Unity/[^"]*' build/compile_commands.json)
  sources '\.(c|cc)$' "$@" | while read -r file; do
    grep -lF "\"$PWD/$file\"" /dev/null "${units[@]}" && continue
    grep -qF "\"$PWD/$file\"" build/compile_commands.json && echo "$file" && continue
    echo "$file belongs to no CMake target" >&2
    exit 1
  done | sort -u
}

# lint [FILE...]
lint() {
  set_up
  install_packages clang-format-16 clang-tidy-16 libclang-rt-16-dev # For the sanitizers' headers.
  sources '\.(c|cc|h)$' "$@" | xargs -r clang-format-16 --dry-run -Werror
  sources '\.pyi?$' "$@" | xargs -r .venv/bin/ruff format --check
  sources '\.pyi?$' "$@" | xargs -r .venv/bin/ruff check
  sources '^(client|common|examples)/.*\.pyi?$' "$@" | xargs -r .venv/bin/mypy
  configure build -DFARCALL_TESTS=ON
  ninja -C build --quiet farcall_generated
  tidy_units "$@" | xargs -r -d '\n' -n 1 -P "$(nproc)" clang-tidy-16 -p build --quiet \
    --extra-arg=-Wthread-safety --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
}
