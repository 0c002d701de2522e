# Fuzzing, for ./dev.

# fuzz [SECONDS [TARGET...]]: the corpora stay in build-fuzz, and grow from run to run.
fuzz() {
  local seconds=${1:-300} targets=("${@:2}") target
  ((${#targets[@]})) || targets=(session lane worker signature npy archive onnx argument)
  install_packages clang libclang-rt-dev
  build_native farcall-worker scripted_worker test_module_c_module
  configure build-fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ -DFARCALL_TESTS=ON \
    -DFARCALL_SANITIZE=fuzzer-no-link,address,undefined -DFARCALL_FUZZ_PROGRAMS="$PWD/build"
  ninja -C build-fuzz -j "$(nproc)" fuzzer
  for target in "${targets[@]}"; do
    build-fuzz/tests/fuzzer --target="$target" --seeds="build-fuzz/corpus/$target" \
      -max_total_time="$seconds" -max_len=4096 -timeout=20 -verbosity=0 -print_final_stats=1 \
      -artifact_prefix="tests/fuzz/found/$target-" "build-fuzz/corpus/$target"
  done
}
