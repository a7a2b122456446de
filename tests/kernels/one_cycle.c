/* Runs the kernels for sampling, images and many updates on seeded inputs, for an emulator.
 * It prints a line of numbers for each result. */
#include <stdio.h>
#include <stdlib.h>

#include "draw.c"
#include "convolution.c"
#include "rows.c"
#include "updates.c"

#define PRINT(x, count) \
    for (int i = 0; i < (count); i++) printf("%g%c", (double)(x)[i], i + 1 < (count) ? ' ' : '\n')

static double next(void *state) {
    uint64_t *x = state;
    *x = *x * 6364136223846793005u + 1442695040888963407u;
    return (double)(*x >> 11) / 0x1p53;
}

static uint32_t next_uint32(void *state) { return (uint32_t)(next(state) * 0x1p32); }

static uint64_t seed = 1;

static float *zeros(int count) { return calloc(count, sizeof(float)); }

static float *drawn(int count) {
    float *x = zeros(count);
    for (int i = 0; i < count; i++) x[i] = (float)next(&seed) - 0.5f;
    return x;
}

static int64_t *multiples(int count, int of) {
    int64_t *x = malloc(count * sizeof(int64_t));
    for (int i = 0; i < count; i++) x[i] = i * of;
    return x;
}

/* One episode of four steps, which wraps around the buffer's end. */
static void sample(void) {
    enum { N = 19 };
    typedef struct { double ag, g; int32_t left; } Row;
    const Row rows[5] = {{2, 12, 2}, {3, 13, 1}, {4, 0, 0}, {0, 10, 4}, {1, 11, 3}};
    const int32_t steps[5] = {0, 1, 0, 3, 4}, priority[5] = {4};
    const Buffer buffer = {(const char *)rows, 5, sizeof(Row), 0, 8, 16, 8,
                           {steps, 3, 4}, {priority, 0, 1}};
    const Random random = {next, next_uint32, &seed};
    double lots[N], goals[N], x[3 * N], scratch[9];
    int64_t positions[N];
    draw_positions(&buffer, &random, N, 0.3, lots, positions);
    future_goals(&buffer, &random, N, positions, 0.6, 0.2, 2, lots, (char *)goals);
    PRINT(positions, N);
    PRINT(goals, N);

    const Columns parts[2] = {{(char *)goals, 8, 1, 8}, {(char *)drawn(3 * N), 12, 2, 4}};
    const int64_t order[3] = {0, 2, 1}, plus[2] = {0, 1}, minus[2] = {3, 2};
    const double scale[3] = {-1, 2, 0.5}, offset[3] = {1, 0, 0}, rates[3] = {1, 0, -1};
    const uint8_t mirrored[N] = {1, 0, 1, 1};
    transform_rows(parts, 2, N, 1, order, scale, offset, mirrored, 1, rates, lots, scratch, x);
    PRINT(x, 3 * N);
    float normalised[2 * N];
    normalise_rows(parts, 2, N, 2, plus, minus, offset, scale + 1, 12, 5, scratch, normalised);
    PRINT(normalised, 2 * N);
}

/* Two images of 1 x 5 with two channels, through two layers with windows of one pixel. */
static void images(void) {
    uint8_t pixels[20], line[10];
    for (int i = 0; i < 20; i++) pixels[i] = (uint8_t)(8 * next(&seed));
    int64_t offsets[4] = {1, -1, 0, 2}, sources[10];
    const float *mean = drawn(10), *scale = drawn(10);
    const Images in = {2, 2, 1, 5, 0, pixels, offsets, mean, scale, sources, line, zeros(10)};
    Convolution layers[2];
    for (int k = 0; k < 2; k++) {
        const int inputs = k ? 16 : 2;
        layers[k] = (Convolution){80 * k, 80, 5, 16, 1, inputs, multiples(5, inputs),
            multiples(inputs, 1), multiples(5, 16), multiples(inputs, 16), multiples(16, inputs),
            multiples(16, 1), .d_weight = zeros(16 * inputs), .d_bias = zeros(16)};
        layers[k].weight = layers[k].transposed = drawn(16 * inputs);
        layers[k].bias = drawn(16);
    }
    float *tapes = zeros(320);
    convolve(&in, layers, 2, tapes);
    convolve_backward(&in, layers, 2, tapes, drawn(160), zeros(160));
    PRINT(tapes, 320);
    PRINT(layers[0].d_weight, 32);
}

/* Three updates of DDPG on five rows each, with one entry in a state, a goal and an action. */
static void updates(void) {
    const int sizes[2][3] = {{3, 7, 1}, {2, 7, 1}}, lengths[2] = {36, 29};
    MLP nets[2], followers[2]; /* the critic and the actor */
    Optimizer optimizers[2];
    Target targets[2];
    for (int k = 0; k < 2; k++) {
        const int n = lengths[k];
        optimizers[k] = (Optimizer){drawn(n), zeros(n), zeros(n), zeros(n), zeros(1), n};
        targets[k] = (Target){drawn(n), optimizers[k].w, n};
        nets[k] = (MLP){2, 0, TANH, sizes[k], optimizers[k].w, optimizers[k].gradient};
        followers[k] = (MLP){2, 0, TANH, sizes[k], targets[k].w, NULL};
    }
    const Critic critic = {nets, NULL}, target_critic = {followers, NULL};
    const Agent agent = {nets + 1, followers + 1, &critic, &target_critic, 1, 1, 1, 1};
    const float *x = drawn(105);
    const Batch batch = {5, x, x + 15, x + 30, x + 45, x + 60, x + 75, x + 90,
                         .low = -1, .high = 1};
    const double plan[12] = {0.01, 0, 0.5, 0, 0.01, 0.02, 0, 0.5, 0.01, 0, 0.5, 0.5};
    Feature *scratch = aligned_alloc(64, scratch_length(&agent) * sizeof(Feature));
    Figures figures[3];
    const Weights weights = {optimizers, targets, 2, 2};
    run_updates(&agent, &batch, scratch, figures, &weights, 3, plan, 0.3f);
    PRINT((float *)figures, 12);
    PRINT(targets[0].w, 36);
    PRINT(targets[1].w, 29);
}

int main(void) {
    sample();
    images();
    updates();
    return 0;
}
