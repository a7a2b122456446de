/* Adam (Kingma and Ba 2015), with torch's defaults. */
#include <math.h>

#include "kernels.h"

EXPORT void adam(float *restrict w, const float *restrict gradient, float *restrict m,
                 float *restrict v, float *steps, size_t size, double lr) {
    *steps += 1;
    const float step_size = (float)(lr / (1 - pow(0.9, *steps)));
    const float correction = (float)(1 / sqrt(1 - pow(0.999, *steps)));
    for (size_t i = 0; i < size; i++) {
        m[i] += 0.1f * (gradient[i] - m[i]);
        v[i] = 0.999f * v[i] + 0.001f * gradient[i] * gradient[i];
        w[i] -= step_size * m[i] / (sqrtf(v[i]) * correction + 1e-8f);
    }
}
