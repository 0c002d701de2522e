/* The discrete Fourier transform by its definition, to check others against. */
#include <complex.h>
#include <math.h>

void dft(const float complex* x, float complex* y, int n) {
  for (int k = 0; k < n; ++k) {
    double complex sum = 0;
    for (int i = 0; i < n; ++i) sum += x[i] * cexp(-2 * M_PI * I * ((long)i * k % n) / n);
    y[k] = (float complex)sum;
  }
}
