/* The convolutions of her/nn/images.py, with the shifting and standardising of her/nn/vision.py.
 *
 * One image at a time passes through all layers, so that it stays in the cache. A map is [height,
 * width, channels], with a border of zeros. An image's tape has each layer's output map.
 */
#include "kernels.h"

/* A matrix whose entry (r, c) is at[rows[r] + columns[c]]. So the windows of a map are a matrix. */
typedef struct {
    const float *at;
    const int64_t *rows, *columns;
} Gathered;

/* A matrix whose row r begins at at[rows[r]]. Its width is a multiple of 16. */
typedef struct {
    float *at;
    const int64_t *rows;
} Rows;

typedef float unaligned __attribute__((vector_size(sizeof(vec)), aligned(4)));

INLINE void add_tile(Rows y, Gathered a, Rows b, int64_t inner, int64_t r, int height, int64_t c,
                     int width) {
    vec sums[6][2] = {0};
    for (int64_t j = 0; j < inner; j++) {
        const unaligned *row = (const unaligned *)(b.at + b.rows[j] + c);
        for (int i = 0; i < height; i++)
            for (int v = 0; v < width; v++)
                sums[i][v] += a.at[a.rows[r + i] + a.columns[j]] * row[v];
    }
    for (int i = 0; i < height; i++)
        for (int v = 0; v < width; v++) ((unaligned *)(y.at + y.rows[r + i] + c))[v] += sums[i][v];
}

INLINE void add_strip(Rows y, Gathered a, Rows b, int64_t rows, int64_t inner, int64_t c,
                      int width) {
    int64_t r = 0;
    for (; r + 6 <= rows; r += 6) add_tile(y, a, b, inner, r, 6, c, width);
    for (; r + 4 <= rows; r += 4) add_tile(y, a, b, inner, r, 4, c, width);
    for (; r < rows; r++) add_tile(y, a, b, inner, r, 1, c, width);
}

/* y += a b, for a of [rows, inner] and b of [inner, columns]. */
static void add_product(Rows y, Gathered a, Rows b, int64_t rows, int64_t inner, int64_t columns) {
    int64_t c = 0;
    for (; c + 2 * LANES <= columns; c += 2 * LANES) add_strip(y, a, b, rows, inner, c, 2);
    if (c < columns) add_strip(y, a, b, rows, inner, c, 1);
}

/* `start` is where the output map begins on a tape, and `size` its length. A window has `entries`
 * in `side` lines. `weight` is [entries, channels], and `transposed` [channels, entries]. */
typedef struct {
    int64_t start, size, pixels, channels, side, entries;
    const int64_t *corners; /* of each output pixel's window, in the input map */
    const int64_t *window;  /* of each of a window's entries, from its corner */
    const int64_t *places;  /* of each output pixel, in the output map */
    const int64_t *weight_rows, *transposed_rows; /* where each row of those begins */
    const int64_t *counting;                      /* 0, 1, 2, ... for each channel */
    float *weight, *transposed, *bias, *d_weight, *d_bias;
} Convolution;

/* `pixels` are [count, channels, height, width], and `offsets` has a dy and a dx for each image.
 * `mean` and `scale` are [width, channels], and `sources` and `line` have room for as many entries.
 * `map` has room for an image with its `border`, which must hold zeros. */
typedef struct {
    int64_t count, channels, height, width, border;
    const uint8_t *pixels;
    const int64_t *offsets;
    const float *mean, *scale;
    int64_t *sources;
    uint8_t *line;
    float *map;
} Images;

static int64_t inside(int64_t i, int64_t length) { return i < 0 ? 0 : i < length ? i : length - 1; }

/* Shifts and standardises image `n`, into the map. */
static void read_image(const Images *in, int64_t n) {
    const int64_t channels = in->channels, plane = in->height * in->width;
    const int64_t length = in->width * channels, margin = in->border * channels;
    int64_t *restrict sources = in->sources;
    uint8_t *restrict line = in->line;
    for (int64_t i = 0; i < in->width; i++)
        for (int64_t c = 0; c < channels; c++)
            sources[i * channels + c] = c * plane + inside(i + in->offsets[2 * n + 1], in->width);
    for (int64_t y = 0; y < in->height; y++) {
        const uint8_t *row = in->pixels + n * channels * plane +
                             inside(y + in->offsets[2 * n], in->height) * in->width;
        float *restrict x = in->map + (y + in->border) * (length + 2 * margin) + margin;
        for (int64_t i = 0; i < length; i++) line[i] = row[sources[i]];
        for (int64_t i = 0; i < length; i++) x[i] = ((float)line[i] - in->mean[i]) * in->scale[i];
    }
}

static int64_t tape_size(const Convolution *layers, int depth) {
    return layers[depth - 1].start + layers[depth - 1].size;
}

/* Writes a tape for each image. Each layer is y = relu(windows of x * weight + bias). */
EXPORT void convolve(const Images *images, const Convolution *layers, int depth, float *tape) {
    for (int64_t n = 0; n < images->count; n++, tape += tape_size(layers, depth)) {
        read_image(images, n);
        const float *x = images->map;
        for (const Convolution *l = layers; l < layers + depth; l++) {
            float *y = tape + l->start;
            memset(y, 0, (size_t)l->size * sizeof(float));
            for (int64_t p = 0; p < l->pixels; p++)
                memcpy(y + l->places[p], l->bias, (size_t)l->channels * sizeof(float));
            add_product((Rows){y, l->places}, (Gathered){x, l->corners, l->window},
                        (Rows){l->weight, l->weight_rows}, l->pixels, l->entries, l->channels);
            for (int64_t i = 0; i < l->size; i++) y[i] = y[i] <= 0 ? 0 : y[i];
            x = y;
        }
    }
}

/* dx += dy * transposed, for one line of all windows at a time. */
static void add_input_gradient(const Convolution *l, const float *dy, float *dx) {
    const int64_t length = l->entries / l->side;
    for (int64_t first = 0; first < l->entries; first += length)
        add_product((Rows){dx + l->window[first], l->corners},
                    (Gathered){dy, l->places, l->counting},
                    (Rows){l->transposed + first, l->transposed_rows}, l->pixels, l->channels,
                    length);
}

/* Adds to each layer's gradients. `d_last` has those of the last maps, and `d` fits a tape. */
EXPORT void convolve_backward(const Images *images, const Convolution *layers, int depth,
                              const float *tape, const float *d_last, float *d) {
    const Convolution *last = layers + depth - 1;
    for (int64_t n = 0; n < images->count; n++, tape += tape_size(layers, depth)) {
        read_image(images, n);
        memset(d, 0, (size_t)last->start * sizeof(float));
        memcpy(d + last->start, d_last + n * last->size, (size_t)last->size * sizeof(float));
        for (int k = depth - 1; k >= 0; k--) {
            const Convolution *l = layers + k;
            const float *y = tape + l->start, *x = k ? tape + l[-1].start : images->map;
            float *restrict dy = d + l->start, *restrict d_bias = l->d_bias;
            for (int64_t i = 0; i < l->size; i++) dy[i] = y[i] <= 0 ? 0 : dy[i];
            for (int64_t p = 0; p < l->pixels; p++)
                for (int64_t c = 0; c < l->channels; c++) d_bias[c] += dy[l->places[p] + c];
            add_product((Rows){l->d_weight, l->weight_rows}, (Gathered){x, l->window, l->corners},
                        (Rows){dy, l->places}, l->entries, l->pixels, l->channels);
            if (k) add_input_gradient(l, dy, d + l[-1].start);
        }
    }
}
