// What every worker may read without a grant.
#ifndef FARCALL_SERVER_IPC_SYSTEM_FILES_H_
#define FARCALL_SERVER_IPC_SYSTEM_FILES_H_

namespace farcall::ipc {

// Not all of /usr: people keep their own things in /usr/local/etc and /usr/src.
inline constexpr const char* kSystemFiles[] = {
    // Libraries, and the programs and data that runtimes use to compile.
    "/bin", "/lib", "/lib64", "/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec",
    "/usr/local/lib", "/usr/local/lib64", "/usr/share", "/etc/ld.so.cache", "/etc/localtime",
    // What they read to size their thread pools and pick their code.
    "/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage",
    "/dev/random", "/dev/urandom"};

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_SYSTEM_FILES_H_
