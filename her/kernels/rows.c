/* Mirroring, shifting and normalising rows, as in her/replay/symmetry.py and her/nn/inputs.py. */
#include "kernels.h"

/* An array [rows, width] of floats or doubles, whose rows lie `stride` bytes apart. */
typedef struct {
    const char *at;
    int64_t stride, width, item_bytes;
} Columns;

/* One row of all the parts, side by side. Returns its width. */
INLINE int64_t read_row(double *restrict x, const Columns *parts, int count, int row) {
    int64_t width = 0;
    for (const Columns *part = parts; part < parts + count; width += part++->width) {
        const void *at = part->at + row * part->stride;
        if (part->item_bytes == sizeof(double))
            for (int64_t i = 0; i < part->width; i++) x[width + i] = ((const double *)at)[i];
        else
            for (int64_t i = 0; i < part->width; i++) x[width + i] = ((const float *)at)[i];
    }
    return width;
}

/* `order`, `scale`, `offset` and `rates` have a row of `width` for each mirror or shift, and
 * `mirrored` and `distances` a row of `rows`. `before` is room for `width` numbers. */
EXPORT void transform_rows(const Columns *parts, int count, int rows, int mirrors,
                           const int64_t *order, const double *scale, const double *offset,
                           const uint8_t *mirrored, int shifts, const double *rates,
                           const double *distances, double *restrict before, double *restrict x) {
    for (int row = 0; row < rows; row++) {
        const int64_t width = read_row(x, parts, count, row);
        for (int64_t k = 0; k < mirrors; k++) {
            if (!mirrored[k * rows + row]) continue;
            memcpy(before, x, (size_t)width * sizeof(double));
            for (int64_t i = 0, at = k * width; i < width; i++, at++)
                x[i] = before[order[at]] * scale[at] + offset[at];
        }
        for (int64_t k = 0; k < shifts; k++) {
            const double distance = distances[k * rows + row];
            for (int64_t i = 0; i < width; i++) x[i] += rates[k * width + i] * distance;
        }
        x += width;
    }
}

/* As in NumPy, NaN passes through. */
INLINE double within(double x, double limit) {
    x = -limit > x ? -limit : x;
    return limit < x ? limit : x;
}

/* With v a row of the parts and then a zero, which `scratch` has room for, beside `width` more:
 * x = clip((clip(v[plus] - v[minus], raw_limit) - mean) / std, limit) */
EXPORT void normalise_rows(const Columns *parts, int count, int rows, int width,
                           const int64_t *plus, const int64_t *minus, const double *mean,
                           const double *std, double raw_limit, double limit, double *scratch,
                           float *restrict x) {
    double *restrict raw = scratch, *restrict v = scratch + width;
    for (int row = 0; row < rows; row++, x += width) {
        v[read_row(v, parts, count, row)] = 0;
        for (int i = 0; i < width; i++) raw[i] = v[plus[i]] - v[minus[i]];
        for (int i = 0; i < width; i++) raw[i] = (within(raw[i], raw_limit) - mean[i]) / std[i];
        for (int i = 0; i < width; i++) x[i] = (float)within(raw[i], limit);
    }
}
