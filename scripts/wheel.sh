# The Python wheel, for ./dev.

# A wheel is built with the compilers and flags of ./dev build, so that ccache has most of it.
wheel_cmake_args="-DFARCALL_WERROR=ON -DCMAKE_C_COMPILER=${CC:-cc} -DCMAKE_CXX_COMPILER=${CXX:-c++}"
wheel_cmake_args+=" -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache"

# Debian's static protobuf and RE2 are not position-independent, so they cannot be linked into the
# extension. Instead auditwheel copies the shared libraries in, under names that clash with nothing.
# TVM's libraries are left out: the plug-in must use those of the user's TVM.
# build_wheel [TARGET...]
build_wheel() {
  local targets=${*:-$(buildable_targets)} target name
  build_packages $targets
  .venv/bin/pip install -q --group wheel
  rm -rf dist/*.whl build-wheel/{plain,repaired,unpacked}
  CMAKE_ARGS=$wheel_cmake_args CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    .venv/bin/pip wheel -q --no-deps --no-build-isolation -w build-wheel/plain .
  PATH=$PWD/.venv/bin:$PATH auditwheel repair --exclude 'libtvm*' -w build-wheel/repaired \
    build-wheel/plain/*.whl
  .venv/bin/wheel unpack -d build-wheel/unpacked build-wheel/repaired/*.whl
  local about=(build-wheel/unpacked/*/*.dist-info)
  copy_licences "${about[0]}/licenses/bundled"
  # What ssh:// and farcall deploy send. A device has no use for the CLI.
  local archives=${about[0]%/*}/farcall/share/farcall/archives
  mkdir "$archives"
  for target in $targets; do
    name=farcall-$(project_version)-linux-$target
    pack_archive "$archives" "$target" --exclude="$name/bin/farcall"
  done
  .venv/bin/wheel pack -d dist build-wheel/unpacked/*
}

test_wheel() {
  build_wheel
  # The tests move XDG_CACHE_HOME, which ccache would follow.
  CCACHE_DIR=$(ccache -k cache_dir) CMAKE_ARGS=$wheel_cmake_args CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    .venv/bin/pytest tests/client/python/installed.py
}
