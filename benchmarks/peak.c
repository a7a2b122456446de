/* The core's peak: multiply-adds that depend on nothing in memory, in enough chains to fill it. */
#include "kernels.h"

enum { CHAINS = 12 };

/* Returns how many operations it did. */
EXPORT double multiply_add(long rounds, float factor, float *result) {
    vec sums[CHAINS];
    for (int k = 0; k < CHAINS; k++) sums[k] = splat((float)k);
    for (long i = 0; i < rounds; i++)
        for (int k = 0; k < CHAINS; k++) sums[k] = sums[k] * factor + 1;
    for (int k = 0; k < CHAINS; k++) *result += sum_lanes(sums[k]);
    return 2.0 * LANES * CHAINS * (double)rounds;
}
