# Installing and building, for ./dev. Each function does nothing when its work is done.

# What the server links, here and in the aarch64 sysroot.
libraries=(libabsl-dev libcli11-dev libdlpack-dev libevent-dev libffi-dev libflatbuffers-dev
           libgrpc++-dev libprotobuf-dev libseccomp-dev libssl-dev nlohmann-json3-dev
           opencl-c-headers)
build_tools=(ccache cmake g++ grpc-proto ninja-build pkg-config protobuf-compiler
             protobuf-compiler-grpc python3-dev python3-venv)
client_libraries=(libbz2-dev libdw-dev libtomlplusplus-dev)
test_packages=(libbenchmark-dev libgmock-dev libgtest-dev libomp-dev
               libfftw3-dev libopenblas-pthread-dev libzstd-dev)
arm_packages=(g++-aarch64-linux-gnu mmdebstrap qemu-user unzip)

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

# The sysroot is of this machine's own Debian release, so that its protobuf matches protoc.
make_arm_sysroot() {
  local sysroot=$1 wanted="libc6-dev libstdc++6 ${libraries[*]}" link
  [[ $(cat "$sysroot/packages" 2>/dev/null) == "$wanted" ]] && return
  rm -rf "$sysroot"
  mkdir -p "$sysroot"
  # Not through a pipe: tar may leave before the archive's padding is written, and mmdebstrap then
  # hangs up on its whole process group.
  mmdebstrap --variant=extract --arch=arm64 --include="$wanted" \
    "$(source /etc/os-release && echo "$VERSION_CODENAME")" "$sysroot.tar"
  tar -xf "$sysroot.tar" -C "$sysroot" --exclude=./dev
  rm "$sysroot.tar"
  find "$sysroot" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$sysroot$(readlink "$link")" "$link"
  done
  echo "$wanted" >"$sysroot/packages"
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

build_arm() {
  install_packages "${build_tools[@]}" "${arm_packages[@]}"
  install_python # For TVM-FFI's headers.
  make_arm_sysroot "$PWD/build-arm/sysroot"
  configure build-arm --toolchain deploy/toolchains/aarch64-linux-gnu.cmake \
    -DCMAKE_SYSROOT="$PWD/build-arm/sysroot" -DFARCALL_CLIENT=OFF
  ninja -C build-arm -j "$(nproc)"
}
