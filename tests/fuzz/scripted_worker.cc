// scripted_worker SCRIPT ...: a worker that says hello, waits for a task, writes the bytes of
// SCRIPT to its gateway, and exits. worker.cc writes the script.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "server/ipc/channel.h"

int main(int, char** argv) {
  namespace ipc = farcall::ipc;
  // The header of message 1, of 2 bytes, and then an Answer with an empty `hello`.
  constexpr char kHello[] = {1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0x12, 0};
  void* memory =
      mmap(nullptr, sizeof(ipc::Control), PROT_READ | PROT_WRITE, MAP_SHARED, ipc::kControlFd, 0);
  if (memory == MAP_FAILED) return EXIT_FAILURE;
  auto& control = *static_cast<ipc::Control*>(memory);
  std::memcpy(control.worker.bytes, kHello, sizeof(kHello));
  control.worker.presence.sleep = 1;
  control.worker.written = sizeof(kHello);
  char ring = 0;
  if (write(ipc::kDoorbellFd, &ring, 1) != 1) return EXIT_FAILURE;
  if (control.gateway.written == 0 && read(ipc::kDoorbellFd, &ring, 1) != 1) return EXIT_FAILURE;

  const ssize_t size = read(open(argv[1], O_RDONLY), control.worker.bytes + sizeof(kHello),
                            ipc::Ring::kSize - sizeof(kHello));
  if (size < 0) return EXIT_FAILURE;
  control.worker.written += size;
  _exit(EXIT_SUCCESS);
}
