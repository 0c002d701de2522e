/* Debian 12's static libraries call these, which glibc has only from 2.36. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

#define HIDDEN __attribute__((visibility("hidden")))

HIDDEN void arc4random_buf(void* buffer, size_t size) {
  enum { kMostAtOnce = 256 };
  for (size_t done = 0; done < size; done += kMostAtOnce) {
    const size_t part = size - done < kMostAtOnce ? size - done : kMostAtOnce;
    if (getentropy((char*)buffer + done, part) != 0) abort();
  }
}

HIDDEN uint32_t arc4random(void) {
  uint32_t number = 0;
  arc4random_buf(&number, sizeof(number));
  return number;
}
