/* The job of test_one_job.py in C. It prints what job.cc does. */
#include <farcall/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static const FarcallBytes* TextOf(FarcallValue value) {
  return (FarcallBytes*)value.value.v_object;
}

/* Ends the program if the call that has just filled `result` failed. */
static void Require(int code, const FarcallValue* result) {
  if (code == kFarcallOk) return;
  fprintf(stderr, "%.*s\n", (int)TextOf(*result)->size, TextOf(*result)->data);
  exit(1);
}

static void PrintJson(FarcallValue results) {
  FarcallValue text;
  Require(FarcallFormatResults(results, "json", &text), &text);
  printf("\f%.*s", (int)TextOf(text)->size, TextOf(text)->data);
  FarcallRelease(&text);
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  FarcallValue session, y, timed, compared, field, gate;
  Require(FarcallConnect(argv[1], NULL, 0, &session), &session);
  const char* dims[] = {"n=64", "k=n/16", NULL};
  FarcallWorkload conv = {.size = sizeof(conv),
                          .module = argv[2],
                          .function = "conv",
                          .signature = argv[3],
                          .flags = "-O1",
                          .dims = dims,
                          .seed = 7};
  Require(FarcallCallWorkload(session, &conv, &y), &y);
  const DLTensor* output = &((FarcallTensor*)y.value.v_object)->tensor;
  double sum = 0;
  for (int64_t i = 0; i < output->shape[0]; ++i) sum += ((const float*)output->data)[i];
  printf("%a", sum);

  dims[0] = "n=64,128";
  conv.reference = argv[4];
  const FarcallBenchOptions options = {
      .size = sizeof(options), .number = 2, .repeat = 8, .flops = "2*k*(n-k+1)"};
  Require(FarcallBench(session, &conv, &options, &timed), &timed);
  Require(FarcallCompare(session, &conv, argv[4], NULL, &options, &compared), &compared);
  PrintJson(timed);
  PrintJson(compared);
  Require(FarcallGate(compared, 0.03, &gate), &gate);
  printf("\f%d", (int)gate.value.v_int64);

  Require(FarcallGetField(compared, 1, "b/dimensions/n", &field), &field);
  int status = field.value.v_float64 == 128 ? 0 : 3;
  if (FarcallGetField(timed, 0, "ratio", &field) != kFarcallNotFound) status = 4;
  FarcallRelease(&field);
  conv.size = 0;
  if (FarcallBench(session, &conv, NULL, &field) != kFarcallBadArgument) status = 5;

  FarcallValue held[] = {field, compared, timed, y, session};
  for (size_t i = 0; i < sizeof(held) / sizeof(*held); ++i) FarcallRelease(&held[i]);
  return status;
}
