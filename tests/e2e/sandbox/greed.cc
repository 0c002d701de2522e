// Functions that take a bounded amount of something, and hold it for `hold_ms`.
#include <farcall/module.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>

namespace {

constexpr size_t kMebibyte = 1 << 20;

void Hold(int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }

void* Touch(int mebibytes, int sharing) {
  const size_t size = mebibytes * kMebibyte;
  return std::memset(mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0), 1,
                     size);
}

void Fill(const std::string& name, int mebibytes, bool keep_name) {
  const int file = open(name.c_str(), O_WRONLY | O_CREAT, 0600);
  if (!keep_name) unlink(name.c_str());
  const std::string piece(kMebibyte, 'x');
  for (int i = 0; i < mebibytes && write(file, piece.data(), piece.size()) > 0;) ++i;
}

// A grandchild whose parent has gone, as a daemon is.
template <typename Body>
void InOrphan(Body body) {
  if (fork() != 0) return;
  if (fork() == 0) body();
  _exit(0);
}

}  // namespace

FARCALL_EXPORT(memory, [](int mebibytes, int hold_ms) {
  Touch(mebibytes, MAP_PRIVATE);
  Hold(hold_ms);
});
FARCALL_EXPORT(shared_memory, [](int mebibytes, int hold_ms) {
  Touch(mebibytes, MAP_SHARED);
  Hold(hold_ms);
});
// Shared pages stay in memory when they leave the page tables, where the watch would see them.
FARCALL_EXPORT(hidden_memory, [](int mebibytes, int hold_ms) {
  for (int i = 0; i < mebibytes; ++i) madvise(Touch(1, MAP_SHARED), kMebibyte, MADV_DONTNEED);
  Hold(hold_ms);
});
FARCALL_EXPORT(memory_in_orphan, [](int mebibytes, int hold_ms) {
  InOrphan([=] {
    Touch(mebibytes, MAP_PRIVATE);
    Hold(hold_ms);
  });
  Hold(hold_ms);
});
// Returns at once, and takes the memory when the session has long been at rest.
FARCALL_EXPORT(memory_later, [](int mebibytes, int after_ms) {
  std::thread([=] {
    Hold(after_ms);
    Touch(mebibytes, MAP_PRIVATE);
  }).detach();
});
FARCALL_EXPORT(tensor, [](int mebibytes, int hold_ms) {
  const auto size = static_cast<int64_t>(mebibytes * kMebibyte);
  auto made = farcall::Tensor::Empty({size}, farcall::DataTypeOf<uint8_t>());
  std::memset(made.data(), 1, size);
  Hold(hold_ms);
  return made;
});

FARCALL_EXPORT(processes, [](int count, int hold_ms) {
  for (int i = 0; i < count; ++i) {
    if (fork() != 0) continue;
    Hold(hold_ms);
    _exit(0);
  }
  Hold(hold_ms);
});
FARCALL_EXPORT(threads, [](int count, int hold_ms) {
  try {
    for (int i = 0; i < count; ++i) std::thread(Hold, hold_ms).detach();
  } catch (const std::system_error&) {  // A cgroup refuses the one too many.
  }
  Hold(hold_ms);
});
FARCALL_EXPORT(leave_orphan, [](int hold_ms) { InOrphan([=] { Hold(hold_ms); }); });

FARCALL_EXPORT(one_file, [](int mebibytes, int hold_ms) {
  Fill("big", mebibytes, true);
  Hold(hold_ms);
});
FARCALL_EXPORT(files, [](int count, int hold_ms) {
  for (int i = 0; i < count; ++i) Fill(std::to_string(i), 1, true);
  Hold(hold_ms);
});
FARCALL_EXPORT(nameless_files, [](int count, int hold_ms) {
  for (int i = 0; i < count; ++i) Fill("gone", 1, false);
  Hold(hold_ms);
});
FARCALL_EXPORT(folders, [](int depth, int hold_ms) {
  for (int i = 0; i < depth && mkdir("d", 0700) == 0 && chdir("d") == 0;) ++i;
  Hold(hold_ms);
});

FARCALL_EXPORT(output, [](int kibibytes, int hold_ms) {
  for (int i = 0; i < kibibytes; ++i) std::printf("%1023d\n", i);
  Hold(hold_ms);
});
FARCALL_EXPORT(hold, Hold);
FARCALL_EXPORT(pid, [] { return getpid(); });
