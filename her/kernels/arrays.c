/* The MLP on torch's arrays, a block of rows at a time. */
#include "kernels.h"

EXPORT int rows_per_block(void) { return BLOCK; }

EXPORT int bytes_per_feature(void) { return sizeof(Feature); }

void to_features(Feature *x, const float *array, int rows, int width) {
    for (int i = 0; i < width; i++) {
        x[i][vectors_for(rows) - 1] = splat(0);
        float *feature = (float *)x[i];
        for (int row = 0; row < rows; row++) feature[row] = array[(size_t)row * width + i];
    }
}

void from_features(float *array, Feature *x, int rows, int width) {
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < width; i++) array[(size_t)row * width + i] = ((float *)x[i])[row];
}

/* y = net(x). With `keep`, `tapes` has a tape for each block. Without, one serves them all. */
EXPORT void forward(const MLP *net, int rows, const float *x, float *y, Feature *tapes, int keep) {
    int inputs = net->sizes[0], outputs = net->sizes[net->depth];
    for (int first = 0; first < rows; first += BLOCK) {
        int count = block_rows(rows, first);
        to_features(tapes, x + (size_t)first * inputs, count, inputs);
        Feature *output = mlp_forward(net, tapes, vectors_for(count));
        from_features(y + (size_t)first * outputs, output, count, outputs);
        if (keep) tapes += tape_length(net);
    }
}

/* Adds to `net->gradient` and writes `dx`, unless they are NULL. `scratch` has room for the widest
 * layer twice. */
EXPORT void backward(const MLP *net, int rows, const float *dy, float *dx, Feature *tapes,
                     Feature *scratch) {
    int inputs = net->sizes[0], outputs = net->sizes[net->depth];
    for (int first = 0; first < rows; first += BLOCK, tapes += tape_length(net)) {
        int count = block_rows(rows, first);
        to_features(scratch, dy + (size_t)first * outputs, count, outputs);
        Feature *d = mlp_backward(net, tapes, scratch, scratch + widest_layer(net), dx ? 0 : inputs,
                                  vectors_for(count));
        if (dx) from_features(dx + (size_t)first * inputs, d, count, inputs);
    }
}
