# The Python wheel, for ./dev.

# A wheel is built with the flags of ./dev build, so that ccache has most of it.
wheel_cmake_args="-DFARCALL_WERROR=ON -DCMAKE_C_COMPILER_LAUNCHER=ccache"
wheel_cmake_args+=" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache"

# Debian's static protobuf and RE2 are not position-independent, so they cannot be linked into the
# extension. Instead auditwheel copies the shared libraries in, under names that clash with nothing.
# TVM's libraries are left out: the plug-in must use those of the user's TVM.
build_wheel() {
  set_up
  .venv/bin/pip install -q --group wheel
  rm -rf dist build-wheel/plain
  CMAKE_ARGS=$wheel_cmake_args CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    .venv/bin/pip wheel -q --no-deps --no-build-isolation -w build-wheel/plain .
  PATH=$PWD/.venv/bin:$PATH auditwheel repair --exclude 'libtvm*' -w dist build-wheel/plain/*.whl
}

test_wheel() {
  build_wheel
  CMAKE_ARGS=$wheel_cmake_args .venv/bin/pytest tests/client/python/installed.py
}
