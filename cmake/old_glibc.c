/* What Farcall and Debian's static libraries use of glibc, and version 2.28 lacks. Only the
 * packages link it; see Static.cmake. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))

/* Defines a symbol without its C name, which a header may declare differently, or rename. */
#define SUPPLY(result, symbol, parameters)                \
  HIDDEN result own_##symbol parameters __asm__(#symbol); \
  result own_##symbol parameters

/* Before 2.34, a program passed the function that runs its constructors. A later glibc still calls
 * one that it is given. */
typedef void (*Constructor)(int, char**, char**);
HIDDEN extern const Constructor __init_array_start[], __init_array_end[];

static void construct(int count, char** words, char** variables) {
  for (const Constructor* each = __init_array_start; each != __init_array_end; ++each) {
    (*each)(count, words, variables);
  }
}

int __real___libc_start_main(void*, int, char**, Constructor, void*, void*, void*);
HIDDEN int __wrap___libc_start_main(void* run, int count, char** words, void* none, void* at_exit,
                                    void* loader_exit, void* stack_end) {
  (void)none;
  return __real___libc_start_main(run, count, words, construct, at_exit, loader_exit, stack_end);
}

/* From 2.32. Zero is always safe. */
HIDDEN char __libc_single_threaded = 0;

/* Before 2.33, the headers turned these into calls that name the layout of struct stat. */
#if defined(__x86_64__)
#define STAT_LAYOUT 1
#elif defined(__arm__)
#define STAT_LAYOUT 3
#else
#define STAT_LAYOUT 0
#endif
#define SUPPLY_STATS(width)                                                             \
  int __xstat##width(int, const char*, void*);                                          \
  int __lxstat##width(int, const char*, void*);                                         \
  int __fxstat##width(int, int, void*);                                                 \
  int __fxstatat##width(int, int, const char*, void*, int);                             \
  SUPPLY(int, stat##width, (const char* path, void* about)) {                           \
    return __xstat##width(STAT_LAYOUT, path, about);                                    \
  }                                                                                     \
  SUPPLY(int, lstat##width, (const char* path, void* about)) {                          \
    return __lxstat##width(STAT_LAYOUT, path, about);                                   \
  }                                                                                     \
  SUPPLY(int, fstat##width, (int file, void* about)) {                                  \
    return __fxstat##width(STAT_LAYOUT, file, about);                                   \
  }                                                                                     \
  SUPPLY(int, fstatat##width, (int folder, const char* path, void* about, int flags)) { \
    return __fxstatat##width(STAT_LAYOUT, folder, path, about, flags);                  \
  }
SUPPLY_STATS()
SUPPLY_STATS(64)

/* From 2.30. */
SUPPLY(pid_t, gettid, (void)) { return (pid_t)syscall(SYS_gettid); }

SUPPLY(int, tgkill, (pid_t process, pid_t thread, int number)) {
  return (int)syscall(SYS_tgkill, process, thread, number);
}

/* The date at which `clock` will show `end`, or in a day if that is sooner. Only an old glibc waits
 * in this way, in which setting the date lengthens or shortens the wait. */
static struct timespec date_of(clockid_t clock, const struct timespec* end) {
  const int64_t second = 1000000000;
  const int64_t day = 86400;
  struct timespec now;
  struct timespec date;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &date);
  const int64_t seconds = end->tv_sec - now.tv_sec < day ? end->tv_sec - now.tv_sec : day;
  const int64_t ns = (date.tv_sec + seconds) * second + date.tv_nsec + end->tv_nsec - now.tv_nsec;
  return (struct timespec){ns / second, ns % second};
}

SUPPLY(int, pthread_cond_clockwait,
       (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock,
        const struct timespec* end)) {
  __typeof__(&pthread_cond_clockwait) real = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
  if (real != NULL) return real(condition, mutex, clock, end);
  const struct timespec until = date_of(clock, end);
  return pthread_cond_timedwait(condition, mutex, &until);
}

SUPPLY(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const struct timespec* end)) {
  __typeof__(&sem_clockwait) real = dlsym(RTLD_NEXT, "sem_clockwait");
  if (real != NULL) return real(semaphore, clock, end);
  const struct timespec until = date_of(clock, end);
  return sem_timedwait(semaphore, &until);
}

/* From 2.32. */
SUPPLY(const char*, sigabbrev_np, (int number)) {
  static const char* const names[] = {
      NULL,   "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
      "SEGV", "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
      "TTOU", "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  return number >= 0 && number <= SIGSYS ? names[number] : NULL;
}

SUPPLY(const char*, sigdescr_np, (int number)) { return strsignal(number); }

/* From 2.34. The second way misses a descriptor that another thread opens meanwhile without
 * O_CLOEXEC, which Farcall never does. */
SUPPLY(int, posix_spawn_file_actions_addclosefrom_np,
       (posix_spawn_file_actions_t * actions, int first)) {
  __typeof__(&posix_spawn_file_actions_addclosefrom_np) real =
      dlsym(RTLD_NEXT, "posix_spawn_file_actions_addclosefrom_np");
  if (real != NULL) return real(actions, first);
  DIR* open_files = opendir("/proc/self/fd");
  if (open_files == NULL) return errno;
  int error = 0;
  for (const struct dirent* entry; error == 0 && (entry = readdir(open_files)) != NULL;) {
    const int file = atoi(entry->d_name);
    if (file >= first) error = posix_spawn_file_actions_addclose(actions, file);
  }
  closedir(open_files);
  return error;
}

/* From 2.35. A static libgcc finds a function's unwind table with it, and reads nothing else. */
#ifdef DLFO_EH_SEGMENT_TYPE
struct TableSearch {
  uintptr_t address;
  uintptr_t table;
};

static int find_table(struct dl_phdr_info* file, size_t size, void* state) {
  (void)size;
  struct TableSearch* search = state;
  int has_address = 0;
  search->table = 0;
  for (const ElfW(Phdr)* row = file->dlpi_phdr; row != file->dlpi_phdr + file->dlpi_phnum; ++row) {
    const uintptr_t start = file->dlpi_addr + row->p_vaddr;
    if (row->p_type == PT_LOAD && search->address - start < row->p_memsz) has_address = 1;
    if (row->p_type == DLFO_EH_SEGMENT_TYPE) search->table = start;
  }
  return has_address;
}

SUPPLY(int, _dl_find_object, (void* address, struct dl_find_object* found)) {
  struct TableSearch search = {(uintptr_t)address, 0};
  if (dl_iterate_phdr(find_table, &search) == 0) return -1;
  memset(found, 0, sizeof(*found));
  memcpy(&found->dlfo_eh_frame, &search.table, sizeof(search.table));
  return 0;
}
#endif

/* From 2.36. */
SUPPLY(void, arc4random_buf, (void* buffer, size_t size)) {
  enum { kMostAtOnce = 256 };
  for (size_t done = 0; done < size; done += kMostAtOnce) {
    const size_t part = size - done < kMostAtOnce ? size - done : kMostAtOnce;
    if (getentropy((char*)buffer + done, part) != 0) abort();
  }
}

SUPPLY(uint32_t, arc4random, (void)) {
  uint32_t number = 0;
  own_arc4random_buf(&number, sizeof(number));
  return number;
}

/* From 2.38, for Debian 13's libraries. */
SUPPLY(size_t, strlcpy, (char* to, const char* from, size_t room)) {
  snprintf(to, room, "%s", from);
  return strlen(from);
}

/* These differ from the old ones only in reading "0b1". */
#define SUPPLY_PARSER(result, name)                                           \
  SUPPLY(result, __isoc23_##name, (const char* text, char** end, int base)) { \
    return name(text, end, base);                                             \
  }
#if !__GLIBC_PREREQ(2, 38)
/* NOLINTBEGIN(bugprone-macro-parentheses) */
SUPPLY_PARSER(long, strtol)
SUPPLY_PARSER(long long, strtoll)
SUPPLY_PARSER(unsigned long, strtoul)
SUPPLY_PARSER(unsigned long long, strtoull)
/* NOLINTEND(bugprone-macro-parentheses) */

SUPPLY(int, __isoc23_sscanf, (const char* text, const char* format, ...)) {
  va_list places;
  va_start(places, format);
  const int count = vsscanf(text, format, places);
  va_end(places);
  return count;
}
#endif
