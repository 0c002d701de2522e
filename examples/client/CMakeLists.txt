# A project of its own, which uses an installed Farcall:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   build/client build/libscale.so
cmake_minimum_required(VERSION 3.24)
project(FarcallExample CXX)
find_package(Farcall REQUIRED)

add_library(scale MODULE scale.cc)
target_link_libraries(scale PRIVATE Farcall::module)

add_executable(client client.cc)
target_link_libraries(client PRIVATE Farcall::client)
