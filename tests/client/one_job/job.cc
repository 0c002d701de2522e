// The job of test_one_job.py in C++. It prints the sum of a call's output, the JSON of a benchmark
// and of a comparison, and the gate's status, with a form feed between them.
#include <farcall/workload.h>

#include <iostream>
#include <numeric>

int main(int /*argc*/, char** argv) try {
  farcall::Session session = farcall::Session::Connect(argv[1]);
  farcall::Workload conv = {.module = {argv[2], {.flags = {"-O1"}}},
                            .function = "conv",
                            .options = {.signature = argv[3]},
                            .inputs = {.dims = {{"n", 64}, {"k", "n/16"}}, .seed = 7}};
  const farcall::Tensor y = farcall::Call(session, conv).value;
  std::cout << std::hexfloat << std::accumulate(y.data<float>(), y.data<float>() + y.size(), 0.0);

  conv.inputs.dims[0] = {"n", {64, 128}};
  conv.check.reference = {.module = {argv[4], conv.module.build}};
  const farcall::BenchOptions options = {.number = 2, .repeat = 8, .flops = "2*k*(n-k+1)"};
  const auto timed = farcall::Bench(session, conv, options);
  const auto compared = farcall::Compare(session, conv, *conv.check.reference, options);
  std::cout << '\f' << farcall::FormatResults(timed, farcall::ResultFormat::kJson) << '\f'
            << farcall::FormatResults(compared, farcall::ResultFormat::kJson) << '\f'
            << static_cast<int>(farcall::Gate(compared, 0.03).status);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
