/* What the kernels share: vectors, the layout of a batch, and the MLP.
 *
 * A batch is handled in blocks of rows, and a block is stored feature by feature. A vector thus
 * holds one feature of several rows. So layers may have any width, weights keep torch's layout,
 * and a sum over features is a sum of whole vectors.
 *
 * The compiler's vector extensions make this one source for AVX-512, AVX2, NEON and SSE2.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
enum { LANES = 16, REGISTERS = 32 };
#elif defined(__AVX2__)
enum { LANES = 8, REGISTERS = 16 };
#elif defined(__aarch64__)
enum { LANES = 4, REGISTERS = 32 };
#else
enum { LANES = 4, REGISTERS = 16 };
#endif

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))

/* Vectors */

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));

INLINE vec splat(float x) { return x - (vec){0}; }

INLINE vec where(ivec condition, vec yes, vec no) {
    return (vec)((condition & (ivec)yes) | (~condition & (ivec)no));
}

/* As in torch, NaN passes through clip, relu and tanh. */
INLINE vec clip(vec x, float low, float high) {
    return where(x < low, splat(low), where(x > high, splat(high), x));
}

INLINE vec relu(vec x) { return where(x <= 0, splat(0), x); }

INLINE float sum_lanes(vec x) {
    typedef float four __attribute__((vector_size(16)));
    union { vec whole; four parts[LANES / 4]; } split = {x};
    four sum = split.parts[0];
    for (int i = 1; i < LANES / 4; i++) sum += split.parts[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

/* exp(x) - 1 = 2^k (exp(r) - 1) + 2^k - 1, where x = k ln 2 + r and r is small. */
INLINE vec exp_minus_one(vec x) {
    const float rounder = 0x1.8p23f; /* a sum this large has no bits for a fraction */
    x = clip(x, -30, 30);
    vec rounded = x * 1.44269504f + rounder, k = rounded - rounder;
    vec r = x - k * 0.693359375f + k * 2.12194440e-4f; /* ln 2 in two parts, for precision */
    vec series = splat(1);
    for (int n = 7; n > 1; n--) series = 1 + series * r * (1.0f / (float)n);
    typedef uint32_t bits __attribute__((vector_size(sizeof(vec))));
    vec power = (vec)(((bits)rounded + 127) << 23); /* k, from the lowest bits to the exponent */
    return power * (series * r) + (power - 1);
}

INLINE vec tanh_of(vec x) {
    vec e = exp_minus_one(2 * x);
    return e / (e + 2);
}

/* Blocks */

enum { BLOCK = 256 }; /* rows; with usual widths, a block's features stay in the L2 cache */

/* One feature of a block's rows. The spare 64 bytes spread features over the cache's sets. */
typedef vec Feature[(BLOCK + 16) / LANES];

INLINE int vectors_for(int rows) { return (rows + LANES - 1) / LANES; }

INLINE int block_rows(int rows, int first) { return rows - first < BLOCK ? rows - first : BLOCK; }

/* From torch's [rows, width] to features, and back. Zeros fill the last vector. */
void to_features(Feature *x, const float *array, int rows, int width);
void from_features(float *array, Feature *x, int rows, int width);

/* The MLP */

enum Activation { RELU, TANH, ELU };

/* `parameters` and `gradient` are flat, in torch's order: the weight and bias of each of the
 * `depth` layers, and then the gain and shift of each LayerNorm. */
typedef struct {
    int depth, layer_norm, activation;
    const int *sizes;
    const float *parameters;
    float *gradient;
} MLP;

/* A tape keeps a pass's features for the backward pass. It starts with the input. */
EXPORT int tape_length(const MLP *net);
EXPORT int widest_layer(const MLP *net);

/* Returns the output, which is the tape's end. `n` counts the vectors in use. */
Feature *mlp_forward(const MLP *net, Feature *tape, int n);

/* Takes the output's gradient in `d`, and adds to `net->gradient` unless that is NULL. Returns the
 * gradient of the inputs from `first_input` on. `d` and `spare` must each fit the widest layer. */
Feature *mlp_backward(const MLP *net, Feature *tape, Feature *d, Feature *spare, int first_input,
                      int n);

/* One step of Adam, with the moments `m` and `v`, after as many `steps` as that points to. */
EXPORT void adam(float *restrict w, const float *restrict gradient, float *restrict m,
                 float *restrict v, float *steps, size_t size, double lr);
