/* The timed loop of models.py's local runs, so that Python's time is not in them. */
#include <stddef.h>
#include <stdint.h>

typedef int (*Run)(void* model, size_t signature, size_t input_count, void** inputs,
                   size_t output_count, void** outputs);

__attribute__((visibility("default"))) int loop(Run run, void* model, void* input, void* output,
                                                uint64_t times) {
  int status = 0;
  for (; times != 0 && status == 0; --times) status = run(model, 0, 1, &input, 1, &output);
  return status;
}
