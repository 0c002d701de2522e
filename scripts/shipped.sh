# Tests of what is shipped, for ./dev. They need root, and are too long for CI.

shipped=build-shipped

# make_root FOLDER MMDEBSTRAP_ARGUMENT...: a Debian 12, slimmed as its official images are.
make_root() {
  [[ -d $1 ]] && return
  install_packages mmdebstrap
  rm -rf "$1.part"
  mkdir -p "$1.part"
  mmdebstrap --quiet --dpkgopt=path-exclude=/usr/share/{doc,info,locale,man}/\* \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' "${@:2}" bookworm "$1.tar"
  tar -xf "$1.tar" -C "$1.part" --exclude='./dev/*'
  rm "$1.tar"
  mv "$1.part" "$1"
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
  [[ $(cat "$1/packages" 2>/dev/null) == "${*:2}" ]] && return
  command -v micromamba >/dev/null || { echo "This needs micromamba on the PATH." >&2 && exit 1; }
  micromamba create -y -q -p "$PWD/$1" --override-channels -c conda-forge "${@:2}"
  echo "${*:2}" >"$1/packages"
}

test_runners() {
  build_native farcall-server farcall-worker farcall-cli
  build_cross aarch64
  install_packages golang-go googletest librust-{doc-comment,same-file,semver,serde}-dev meson \
    valgrind
  conda_environment build-runners/rust rust=1.94 rust-std-aarch64-unknown-linux-gnu=1.94
  PATH=$PWD/build-runners/rust/bin:$PATH .venv/bin/pytest -s tests/shipped/runners.py
}

test_archives() {
  build_packages x86_64 aarch64
  install_packages podman runc
  make_root $shipped/x86_64 --variant=extract --arch=amd64 --include=libstdc++6
  make_root $shipped/aarch64 --variant=extract --arch=arm64 --include=libstdc++6
  conda_environment $shipped/old-glibc libgcc libstdcxx "sysroot_linux-64=$newest_glibc"
  .venv/bin/pytest tests/shipped/archives.py

  # Static linking changes how plug-ins meet the worker, so their tests run on these programs too.
  install_packages ocl-icd-libopencl1 pocl-opencl-icd
  build_native
  build_cross aarch64
  rm -rf $shipped/unpacked
  mkdir $shipped/unpacked
  tar -xf "dist/farcall-$(project_version)-linux-x86_64.tar.gz" -C $shipped/unpacked \
    --strip-components=1
  ln -sr build/{python,tests} $shipped/unpacked
  cp build/lib/farcall/libLiteRt.so $shipped/unpacked/lib/farcall
  FARCALL_BUILD=$PWD/$shipped/unpacked .venv/bin/pytest tests/e2e/test_loading.py \
    tests/e2e/models/test_running_models.py tests/e2e/tvm/test_tvm_ffi.py tests/e2e/test_accelerators.py
}

# test_boards [TARGET...]
test_boards() {
  local triple debian_arch suite cross_folder target targets=${*:-aarch64 armv7 riscv64}
  build_wheel $targets
  install_packages cpio openssh-client podman qemu-system-arm qemu-system-misc runc
  make_root $shipped/laptop --variant=essential --include=libstdc++6,openssh-client,python3-venv
  .venv/bin/pip download -q -d $shipped/wheels numpy ziglang
  for target in $targets; do
    describe_target "$target"
    extract_debian "$shipped/board-$target" "$suite" "$debian_arch" busybox libgcc-s1 openssh-server
    if [[ $target == riscv64 ]]; then
      extract_debian $shipped/kernel-riscv64 "$suite" riscv64 linux-image-riscv64
    else
      extract_debian $shipped/kernel-aarch64 "$suite" arm64 linux-image-cloud-arm64
    fi
  done
  .venv/bin/pytest tests/shipped/boards.py -rP -k "${targets// / or }"
}

test_service() {
  build_packages x86_64
  install_packages e2fsprogs qemu-system-x86
  make_root $shipped/systemd --variant=essential --include=libgomp1,libstdc++6,systemd-sysv
  if [[ ! -d $shipped/kernel ]]; then
    (cd $shipped && apt-get download -qq \
      "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2 }')")
    dpkg-deb -x $shipped/linux-image-*.deb $shipped/kernel
  fi
  .venv/bin/pytest tests/shipped/service.py
}

# The base image is made here, so that no registry is needed. The build shares this machine's ccache,
# and its certificate authorities for the sake of a proxy.
build_image() {
  install_packages podman runc
  if ! podman image exists localhost/farcall-test-base; then
    make_root $shipped/base --variant=apt --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr
    tar -c -C $shipped/base . | podman import -q - localhost/farcall-test-base
  fi
  podman --runtime runc build --format docker --network=host -f deploy/container/Dockerfile \
    --build-arg={BASE,BUILDER}=localhost/farcall-test-base -t localhost/farcall-test \
    --build-arg=CCACHE_DIR=/ccache --build-arg=LANG="${LANG-}" -v "$(ccache -k cache_dir):/ccache" \
    --build-arg=PIP_CERT=/trusted -v /etc/ssl/certs/ca-certificates.crt:/trusted:ro .
}

test_container() {
  build_packages x86_64 # For the CLI.
  build_image
  .venv/bin/pytest tests/shipped/container.py
}

test_manifests() {
  install_python
  conda_environment $shipped/tools docker-compose kubernetes-client
  [[ -d $shipped/schemas ]] || .venv/bin/pip install -q --target $shipped/schemas kubernetes-validate
  .venv/bin/pytest tests/shipped/manifests.py
}

# Builds with conda-forge's newest compiler and libraries, unoptimised, and runs the demo.
# Its abseil links only with code that has NDEBUG.
test_conda() {
  local prefix=$PWD/build-conda/env
  set_up
  conda_environment build-conda/env cli11 dlpack elfutils flatbuffers gxx_linux-64 libabseil \
    libevent libffi libgrpc libprotobuf libseccomp nlohmann_json opencl-headers openssl \
    tomlplusplus zlib
  configure build-conda -DFARCALL_WERROR=OFF -DCMAKE_BUILD_TYPE=None -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_CXX_FLAGS="-DNDEBUG -Wno-deprecated-declarations" \
    -DCMAKE_C_COMPILER="$prefix/bin/x86_64-conda-linux-gnu-gcc" \
    -DCMAKE_CXX_COMPILER="$prefix/bin/x86_64-conda-linux-gnu-g++"
  ninja -C build-conda -j "$(nproc)" -k0
  FARCALL_BUILD=build-conda .venv/bin/python examples/demo.py
  echo "Built with gRPC $(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --modversion grpc++)."
}
