# The checks for a real GPU, for ./dev.

# Makes dist/farcall-gpu-tests.tar.gz, for a machine with the same CPU architecture, a glibc as new
# as this one's and an NVIDIA driver. Then runs it here, on the stand-in if there is no GPU.
test_gpu() {
  local bundle=build-gpu/farcall-gpu-tests packages=(.venv/lib/python*/site-packages)
  local toolkit=build/tests/cuda_toolkit/lib64
  build_native device_test farcall-cli
  if [[ ! -f build/tests/modules/device_kernels.ptx ]]; then
    echo "The bundle's kernels need nvcc on PATH when the build folder is made." >&2
    return 1
  fi
  rm -rf "$bundle"
  mkdir -p "$bundle"/lib/{bundled,runtimes/include} dist
  (cd build && cp --parents -t "../$bundle" bin/farcall{,-server,-worker} \
    lib/farcall/{cuda,opencl,tvm}.so tests/device_test tests/modules/{streams.so,device_kernels.*} \
    tests/fake_driver/{*.so.1,runtime/*.so.13})
  LD_LIBRARY_PATH=$PWD/build/tests/fake_driver:$PWD/build/tests/fake_driver/runtime \
    .venv/bin/python tests/devices/tvm_modules.py "$bundle/tests/modules"
  cp -t "$bundle/lib/runtimes" "${packages[0]}"/tvm_ffi/lib/libtvm_ffi.so \
    "${packages[0]}"/tvm/lib/libtvm_runtime{,_cuda}.so "$toolkit"/lib{cudart,nvrtc}.so.13 \
    "$toolkit"/libnvrtc-builtins.so.13.?
  cp -rL -t "$bundle/lib/runtimes/include" "$toolkit"/../include/{cuda_*.h*,cccl}
  cp tests/devices/run_gpu "$bundle/run"
  strip "$bundle"/bin/* "$bundle/tests/device_test"
  ldd "$bundle"/bin/* "$bundle/tests/device_test" | grep -oP '=> \K/\S+' |
    grep -vE '/lib(c|m|dl|pthread|rt)\.so' | sort -u | xargs cp -t "$bundle/lib/bundled"
  tar -czf dist/farcall-gpu-tests.tar.gz -C build-gpu farcall-gpu-tests
  echo "Made dist/farcall-gpu-tests.tar.gz ($(du -sh "$bundle" | cut -f1) unpacked). Its ./run does this:"
  "$bundle/run"
}
