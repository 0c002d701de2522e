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

# lint [FILE...]
lint() {
  install_packages clang-format-16 clang-tidy-16
  build_native # clang-tidy reads the generated headers.
  sources '\.(c|cc|h)$' "$@" | xargs -r clang-format-16 --dry-run -Werror
  sources '\.pyi?$' "$@" | xargs -r .venv/bin/ruff format --check
  sources '\.pyi?$' "$@" | xargs -r .venv/bin/ruff check
  sources '^(client|examples)/.*\.pyi?$' "$@" | xargs -r .venv/bin/mypy
  sources '\.(c|cc)$' "$@" | xargs -r -n 1 -P "$(nproc)" clang-tidy-16 -p build --quiet \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
}
