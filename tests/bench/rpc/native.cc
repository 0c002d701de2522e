// The C++ figures of `./dev bench rpc`: rpc_native ADDRESS MODULE. Each line on stdin names one
// measurement and its size, and is answered with the seconds that one operation took.
#include <chrono>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "farcall/session.h"

namespace farcall {
namespace {

template <typename Body>
double SecondsEach(int64_t count, Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

class Measurements {
 public:
  Measurements(const std::string& address, const std::string& module)
      : session_(Session::Connect(address)), nothing_(session_.Load(module)["nothing"]) {}

  double Waiting(int64_t calls) {
    return SecondsEach(calls, [&] {
      for (int64_t i = 0; i < calls; ++i) nothing_();
    });
  }

  // A round trip that stops at the gateway.
  double Syncing(int64_t times) {
    return SecondsEach(times, [&] {
      for (int64_t i = 0; i < times; ++i) session_.Sync();
    });
  }

  double Pipelined(int64_t calls) {
    return SecondsEach(calls, [&] {
      for (int64_t i = 1; i < calls; ++i) session_.Submit(nothing_);
      session_.Submit(nothing_).Result();
    });
  }

  double Upload(int64_t bytes) {
    Resize(bytes);
    return SecondsEach(1, [&] {
      session_.Copy(local_, remote_);
      session_.Sync();
    });
  }

  double Download(int64_t bytes) {
    Resize(bytes);
    return SecondsEach(1, [&] { session_.Copy(remote_, local_); });
  }

  // Makes a tensor, passes it to a call and drops another, among `live` handles.
  double AmongHandles(int64_t live) {
    constexpr int64_t kRounds = 10'000;
    const PackedFunc echo = session_.Find("builtin")["echo"];
    std::vector<Tensor> held(live);
    for (Tensor& tensor : held) tensor = session_.Empty({4}, DataTypeOf<float>());
    session_.Sync();
    return SecondsEach(kRounds, [&] {
      for (int64_t i = 0; i < kRounds; ++i) {
        held[i * 7919 % live] = echo(session_.Empty({4}, DataTypeOf<float>()));
      }
    });
  }

 private:
  void Resize(int64_t bytes) {
    if (local_.defined() && local_.size() == bytes) return;
    local_ = Tensor::Of<uint8_t>({bytes}, std::vector<uint8_t>(bytes, 1));
    remote_ = session_.Upload(local_);
    session_.Sync();
  }

  Session session_;
  PackedFunc nothing_;
  Tensor local_;
  Tensor remote_;
};

}  // namespace
}  // namespace farcall

int main(int argc, char** argv) try {
  using farcall::Measurements;
  if (argc != 3) throw std::invalid_argument("usage: rpc_native ADDRESS MODULE");
  const std::map<std::string, double (Measurements::*)(int64_t)> by_name = {
      {"waiting", &Measurements::Waiting},     {"syncing", &Measurements::Syncing},
      {"pipelined", &Measurements::Pipelined}, {"upload", &Measurements::Upload},
      {"download", &Measurements::Download},   {"among_handles", &Measurements::AmongHandles}};
  Measurements measurements(argv[1], argv[2]);
  std::string name;
  for (int64_t size = 0; std::cin >> name >> size;) {
    std::cout << std::invoke(by_name.at(name), measurements, size) << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
