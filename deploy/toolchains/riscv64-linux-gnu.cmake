# Cross-builds the server for 64-bit RISC-V.
set(CMAKE_SYSTEM_PROCESSOR riscv64)
set(triple riscv64-linux-gnu)
include(${CMAKE_CURRENT_LIST_DIR}/debian.cmake)

# The sysroot is Debian 13's. Its libraries need its own libstdc++, and the linker that ./dev puts
# beside it. They also use a later glibc than the compiler has, which is there when they run.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "'-B${CMAKE_SYSROOT}/../binutils' \
'-L${CMAKE_SYSROOT}/usr/lib/gcc/${triple}/14' -Wl,--allow-shlib-undefined")
endforeach()
