/* The two matrix products of a linear layer. Each works on tiles whose sums fit in registers.
 * A tile's size is a constant where it is called, so the compiler unrolls its loops. */
#pragma once

#include "kernels.h"

enum { TILE_HEIGHT = 4, TILE_WIDTH = REGISTERS / 8, OUTER_WIDTH = REGISTERS > 16 ? 4 : 3 };

/* A matrix of weights, or its transpose: entry (o, i) is at[o * down + i * across]. */
typedef struct {
    const float *at;
    ptrdiff_t down, across;
    int outputs, inputs;
} Weights;

INLINE void product_tile(Feature *y, Weights w, const float *bias, Feature *x, int o, int height,
                         int j, int width) {
    vec sums[TILE_HEIGHT][TILE_WIDTH];
    for (int a = 0; a < height; a++)
        for (int b = 0; b < width; b++) sums[a][b] = splat(bias ? bias[o + a] : 0);
    for (int i = 0; i < w.inputs; i++)
        for (int a = 0; a < height; a++)
            for (int b = 0; b < width; b++)
                sums[a][b] += w.at[(o + a) * w.down + i * w.across] * x[i][j + b];
    for (int a = 0; a < height; a++)
        for (int b = 0; b < width; b++) y[o + a][j + b] = sums[a][b];
}

INLINE void product_strip(Feature *y, Weights w, const float *bias, Feature *x, int j, int width) {
    int o = 0;
    for (; o + TILE_HEIGHT <= w.outputs; o += TILE_HEIGHT)
        product_tile(y, w, bias, x, o, TILE_HEIGHT, j, width);
    for (; o < w.outputs; o++) product_tile(y, w, bias, x, o, 1, j, width);
}

/* y[o] = bias[o] + sum_i w(o, i) x[i]. The bias may be NULL. */
static void product(Feature *y, Weights w, const float *bias, Feature *x, int n) {
    int j = 0;
    for (; j + TILE_WIDTH <= n; j += TILE_WIDTH) product_strip(y, w, bias, x, j, TILE_WIDTH);
    for (; j < n; j++) product_strip(y, w, bias, x, j, 1);
}

INLINE void outer_tile(float *dw, Feature *dy, Feature *x, ptrdiff_t inputs, int o, int height,
                       int i, int width, int n) {
    vec sums[TILE_HEIGHT][OUTER_WIDTH];
    for (int a = 0; a < height; a++)
        for (int b = 0; b < width; b++) sums[a][b] = splat(0);
    for (int j = 0; j < n; j++)
        for (int a = 0; a < height; a++)
            for (int b = 0; b < width; b++) sums[a][b] += dy[o + a][j] * x[i + b][j];
    for (int a = 0; a < height; a++)
        for (int b = 0; b < width; b++) dw[(o + a) * inputs + i + b] += sum_lanes(sums[a][b]);
}

INLINE void outer_strip(float *dw, Feature *dy, Feature *x, int inputs, int o, int height, int i,
                        int end, int n) {
    for (; i + OUTER_WIDTH <= end; i += OUTER_WIDTH)
        outer_tile(dw, dy, x, inputs, o, height, i, OUTER_WIDTH, n);
    for (; i < end; i++) outer_tile(dw, dy, x, inputs, o, height, i, 1, n);
}

/* dw(o, i) += sum over rows of dy[o] x[i] */
static void add_outer_product(float *dw, Feature *dy, int outputs, Feature *x, int inputs, int n) {
    enum { CACHED = 24 }; /* features of x, which stay in the L1 cache while all of dy passes */
    for (int i = 0; i < inputs; i += CACHED) {
        int o = 0, end = i + CACHED < inputs ? i + CACHED : inputs;
        for (; o + TILE_HEIGHT <= outputs; o += TILE_HEIGHT)
            outer_strip(dw, dy, x, inputs, o, TILE_HEIGHT, i, end, n);
        for (; o < outputs; o++) outer_strip(dw, dy, x, inputs, o, 1, i, end, n);
    }
}
