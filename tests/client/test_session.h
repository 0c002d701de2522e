// What the tests of the client library share.
#ifndef FARCALL_TESTS_CLIENT_TEST_SESSION_H_
#define FARCALL_TESTS_CLIENT_TEST_SESSION_H_

#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/posix/file.h"
#include "farcall/session.h"

namespace farcall {

inline constexpr DLDataType kFloat32 = DataTypeOf<float>();

inline std::filesystem::path TestModule(const std::string& name) {
  return OwnFolder() / "modules" / (name + ".so");
}

// A session on a real server of its own, whose cache is the test program's.
inline Session StartSession(SessionOptions options = {}) {
  static const TemporaryFolder cache = ValueOrThrow(TemporaryFolder::Create());
  setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
  return Session::Local(std::move(options));
}

inline Tensor Floats(const std::vector<float>& values) {
  return Tensor::Of<float>({static_cast<int64_t>(values.size())}, values);
}

inline std::vector<float> ValuesOf(const Tensor& local) {
  return {local.data<float>(), local.data<float>() + local.size()};
}

// EXPECT_THAT([&] { ... }, Fails(kind, "a part of the message"))
inline auto Fails(ErrorKind kind, const std::string& words = "") {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::kind, kind),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

}  // namespace farcall

#endif  // FARCALL_TESTS_CLIENT_TEST_SESSION_H_
