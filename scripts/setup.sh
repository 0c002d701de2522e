# Installing and building, for ./dev. Each function does nothing when its work is done.

# What the server links, here and in each target's sysroot.
libraries=(libabsl-dev libcli11-dev libdlpack-dev libevent-dev libffi-dev libflatbuffers-dev
           libgrpc++-dev libprotobuf-dev libseccomp-dev libssl-dev nlohmann-json3-dev
           opencl-c-headers)
build_tools=(ccache cmake g++ grpc-proto ninja-build pkg-config protobuf-compiler
             protobuf-compiler-grpc python3-dev python3-venv)
client_libraries=(libbz2-dev libdw-dev libtomlplusplus-dev)
test_packages=(libbenchmark-dev libgmock-dev libgtest-dev libomp-dev
               libfftw3-dev libopenblas-pthread-dev libzstd-dev)

# Lets every checkout share ccache's entries.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "./dev installs packages on Debian and Ubuntu only. It needs: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_python() {
  cmp -s pyproject.toml .venv/installed.toml && return
  [[ -d .venv ]] || python3 -m venv .venv
  .venv/bin/pip install -q 'pip>=25.1' # For --group.
  .venv/bin/pip install -q --group dev
  cp pyproject.toml .venv/installed.toml
}

# configure FOLDER [CMAKE_ARGUMENT...]
configure() {
  [[ -f $1/build.ninja ]] ||
    cmake -S . -B "$1" -G Ninja -DFARCALL_WERROR=ON --log-level=WARNING \
      -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${@:2}"
}

set_up() {
  install_packages "${build_tools[@]}" "${libraries[@]}" "${client_libraries[@]}" \
    "${test_packages[@]}"
  install_python
}

# build_native [TARGET...]
build_native() {
  set_up
  configure build -DFARCALL_TESTS=ON
  ninja -C build -j "$(nproc)" "$@"
  # Makes `import farcall` find what was built.
  local packages=(.venv/lib/python*/site-packages)
  echo "$PWD/build/python" >"${packages[0]}/farcall.pth"
}

# build_sanitized SANITIZERS FOLDER
build_sanitized() {
  set_up
  configure "$2" -DFARCALL_TESTS=ON -DFARCALL_SANITIZE="$1"
  ninja -C "$2" -j "$(nproc)"
}

# describe_target TARGET: sets triple, debian_arch, suite and cross_folder, which the caller has made
# local. A sysroot's protobuf must match protoc. Debian 12 has no riscv64, but 13 has the same protobuf.
describe_target() {
  suite=$(source /etc/os-release && echo "$VERSION_CODENAME") cross_folder=build-$1
  case $1 in
    x86_64) triple=x86_64-linux-gnu debian_arch=amd64 ;;
    aarch64) triple=aarch64-linux-gnu debian_arch=arm64 cross_folder=build-arm ;;
    armv7) triple=arm-linux-gnueabihf debian_arch=armhf ;;
    riscv64) triple=riscv64-linux-gnu debian_arch=riscv64 suite=${suite/bookworm/trixie} ;;
    *) echo "The targets are x86_64, aarch64, armv7 and riscv64, not '$1'" >&2 && exit 2 ;;
  esac
}

# extract_debian FOLDER SUITE ARCH PACKAGE...: their files, and those of all that they need.
extract_debian() {
  local link
  [[ $(cat "$1/packages" 2>/dev/null) == "${*:4}" ]] && return
  install_packages mmdebstrap
  rm -rf "$1"
  mkdir -p "$1"
  # Not through a pipe: tar may leave before the archive's padding is written, and mmdebstrap then
  # hangs up on its whole process group.
  mmdebstrap --variant=extract --arch="$3" --include="${*:4}" "$2" "$1.tar"
  tar -xf "$1.tar" -C "$1" --exclude=./dev
  rm "$1.tar"
  [[ -e $1/lib ]] || ln -s usr/lib "$1/lib"
  find "$1" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$1$(readlink "$link")" "$link"
  done
  echo "${*:4}" >"$1/packages"
}

# fetch_riscv_linker FOLDER SUITE: Debian 12's linker crashes on Debian 13's static libraries. That
# release's own needs a later glibc than this machine has, so FOLDER/ld runs it with the one beside it.
fetch_riscv_linker() {
  extract_debian "$1" "$2" "$(dpkg --print-architecture)" binutils-riscv64-linux-gnu
  cat >"$1/ld" <<'TEXT'
#!/bin/sh
libraries=${0%/*}/usr/lib/$(uname -m)-linux-gnu
exec "$libraries"/ld-linux*.so.? --library-path "$libraries" "${0%/*}/usr/bin/riscv64-linux-gnu-ld" "$@"
TEXT
  chmod +x "$1/ld"
}

# prepare_cross TARGET: installs its compiler and libraries, and sets cross_flags for CMake.
prepare_cross() {
  local triple debian_arch suite cross_folder wanted=(libc6-dev libstdc++6 "${libraries[@]}")
  describe_target "$1"
  [[ $1 != x86_64 ]] || { echo "The server for x86_64 is built only on x86_64" >&2 && exit 2; }
  install_packages "${build_tools[@]}" "g++-$triple" qemu-user unzip
  install_python # For TVM-FFI's headers.
  if [[ $1 == riscv64 ]]; then
    wanted+=(libstdc++-14-dev libzstd-dev)
    fetch_riscv_linker "$cross_folder/binutils" "$suite"
  fi
  extract_debian "$cross_folder/sysroot" "$suite" "$debian_arch" "${wanted[@]}"
  cross_flags=(--toolchain "deploy/toolchains/$triple.cmake"
               -DCMAKE_SYSROOT="$PWD/$cross_folder/sysroot" -DFARCALL_CLIENT=OFF)
}

# TVM's runtime libraries for aarch64, from the wheels of the versions that .venv has.
fetch_arm_tvm() {
  local folder=$1 wanted wheel
  wanted=$(.venv/bin/pip freeze | grep '^apache-tvm')
  [[ $(cat "$folder/packages" 2>/dev/null) == "$wanted" ]] && return
  rm -rf "$folder"
  .venv/bin/pip download -q --no-deps --platform manylinux_2_28_aarch64 -d "$folder" \
    -r <(echo "$wanted")
  for wheel in "$folder"/*.whl; do
    unzip -Z1 "$wheel" | grep -E '/libtvm_(ffi|runtime)\.so$' | xargs unzip -qjd "$folder" "$wheel"
    rm "$wheel"
  done
  echo "$wanted" >"$folder/packages"
}

# build_cross TARGET
build_cross() {
  local triple debian_arch suite cross_folder cross_flags
  describe_target "$1"
  prepare_cross "$1"
  configure "$cross_folder" "${cross_flags[@]}"
  ninja -C "$cross_folder" -j "$(nproc)"
}
