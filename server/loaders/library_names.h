// What users call the libraries that are loaded, whose files the cache names by their hashes.
#ifndef FARCALL_SERVER_LOADERS_LIBRARY_NAMES_H_
#define FARCALL_SERVER_LOADERS_LIBRARY_NAMES_H_

#include <functional>
#include <map>
#include <string>

namespace farcall::server {

// By the name of the file, without its folder. It is never destroyed, since a crash may read it.
inline auto& library_names = *new std::map<std::string, std::string, std::less<>>;

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_LIBRARY_NAMES_H_
