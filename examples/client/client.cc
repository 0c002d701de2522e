// client MODULE [ADDRESS]: loads, uploads, makes two calls and reads back, in one round trip.
#include <farcall/session.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: client MODULE [ADDRESS]");
  auto session = argc > 2 ? farcall::Session::Connect(argv[2]) : farcall::Session::Local();
  const farcall::PackedFunc scale = session.SubmitLoad(argv[1])["scale"];

  farcall::Future doubled = session.Submit(scale, farcall::Tensor::Of<float>({3}, {1, 2, 3}), 2);
  const farcall::Tensor y = session.Download(session.Submit(scale, std::move(doubled), 10));

  for (int64_t i = 0; i < y.size(); ++i) std::cout << y.data<float>()[i] << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
