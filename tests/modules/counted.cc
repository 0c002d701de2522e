// Functions that count their own runs in a tensor, which outlives their worker, and then do
// something else. Each takes that tensor and the index to count at.
#include <farcall/module.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <thread>

using farcall::Tensor;

static int64_t Count(const Tensor& runs, int64_t index) {
  ++runs.data<int32_t>()[index];
  return index;
}

FARCALL_EXPORT(returns, Count);
FARCALL_EXPORT(raises, [](const Tensor& runs, int64_t index) {
  throw std::runtime_error(std::to_string(Count(runs, index)));
});
FARCALL_EXPORT(exits, [](const Tensor& runs, int64_t index) {
  Count(runs, index);
  _exit(3);
});
FARCALL_EXPORT(hangs, [](const Tensor& runs, int64_t index) {
  Count(runs, index);
  while (true) pause();
});
FARCALL_EXPORT(sleeps, [](const Tensor& runs, int64_t index, int microseconds) {
  Count(runs, index);
  usleep(microseconds);
  return index;
});
FARCALL_EXPORT(prints, [](const Tensor& runs, int64_t index, size_t size) {
  Count(runs, index);
  const std::string text(size, '.');
  // A write ends early if the worker is paused for another session's benchmark.
  for (ssize_t written = 0; size > 0; size -= written) {
    written = write(STDOUT_FILENO, text.data(), size);
    if (written < 0) return int64_t{-1};
  }
  return index;
});
// The worker must ask the gateway for the result's memory.
FARCALL_EXPORT(allocates, [](const Tensor& runs, int64_t index) {
  Count(runs, index);
  Tensor made = Tensor::Empty({index + 1}, farcall::DataTypeOf<int64_t>());
  std::fill_n(made.data<int64_t>(), index + 1, index);
  return made;
});
FARCALL_EXPORT(overruns, [](const Tensor& runs, int64_t index) {
  Count(runs, index);
  runs.data<int32_t>()[runs.size() + index % 200] = 0;
});
// What it returns is lost with the worker.
FARCALL_EXPORT(makes_closure, [](const Tensor& runs, int64_t index) {
  Count(runs, index);
  return farcall::PackedFunc::FromTyped(Count);
});
// Both the parent and the child return.
FARCALL_EXPORT(forks, [](const Tensor& runs, int64_t index) {
  Count(runs, index);
  fork();
  return index;
});
// Its thread ends the worker once `runs[index]` is set to 0 again.
FARCALL_EXPORT(leaves_thread, [](const Tensor& runs, int64_t index) {
  Count(runs, index);
  std::thread([runs, index] {
    while (static_cast<volatile int32_t*>(runs.data())[index] != 0) usleep(1000);
    _exit(7);
  }).detach();
  return getpid();
});
// Counts a call of any other function: its third argument, which gets those that follow.
FARCALL_EXPORT(through, [](farcall::PackedArgs args) {
  Count(args[0], args[1]);
  return args[2].As<farcall::PackedFunc>().CallPacked({args.data() + 3, args.size() - 3});
});
