/* The MLP of her/nn/mlp.py, forward and backward.
 *
 * On the tape, the input is followed by each hidden layer's features, and then by the output. A
 * hidden layer keeps its activations. With LayerNorm, it first keeps its normalised values and
 * their inverse deviation.
 */
#include <math.h>

#include "products.h"

static const float NORM_EPSILON = 1e-5f;

/* A layer's sizes, and where its parameters start in the flat vector. */
typedef struct {
    int inputs, outputs;
    size_t weight, bias, gain, shift;
} Layer;

static Layer layer_at(const MLP *net, int index) {
    const int *sizes = net->sizes;
    size_t weight = 0, gain = 0, outputs = (size_t)sizes[index + 1];
    for (int k = 0; k < net->depth; k++) {
        size_t linear = (size_t)(sizes[k] + 1) * (size_t)sizes[k + 1];
        if (k < index) weight += linear;
        gain += linear + (k < index ? 2 * (size_t)sizes[k + 1] : 0);
    }
    size_t bias = weight + (size_t)sizes[index] * outputs;
    return (Layer){sizes[index], sizes[index + 1], weight, bias, gain, gain + outputs};
}

static int norm_features(const MLP *net, int width) { return net->layer_norm ? width + 1 : 0; }

int tape_length(const MLP *net) {
    int length = net->sizes[0] + net->sizes[net->depth];
    for (int k = 1; k < net->depth; k++)
        length += norm_features(net, net->sizes[k]) + net->sizes[k];
    return length;
}

int widest_layer(const MLP *net) {
    int widest = 0;
    for (int k = 0; k <= net->depth; k++)
        if (net->sizes[k] > widest) widest = net->sizes[k];
    return widest;
}

INLINE vec activate(int activation, vec x) {
    if (activation == RELU) return relu(x);
    if (activation == TANH) return tanh_of(x);
    return where(x <= 0, exp_minus_one(x), x);
}

/* The gradient before an activation, from the gradient `d` after it and its value `y`. */
INLINE vec activate_backward(int activation, vec y, vec d) {
    if (activation == RELU) return where(y <= 0, splat(0), d);
    if (activation == TANH) return d * (1 - y * y);
    return where(y <= 0, d * (y + 1), d);
}

/* z = (z - mean) / deviation, in place, and y = activate(gain z + shift).
 * The variance has a pass of its own, so that it stays precise when the mean is large. */
static void norm_forward(const MLP *net, Layer layer, Feature *z, Feature *y, int n) {
    const int width = layer.outputs, activation = net->activation;
    vec *inverse_deviation = z[width];
    Feature mean = {0}, variance = {0};
    for (int i = 0; i < width; i++)
        for (int j = 0; j < n; j++) mean[j] += z[i][j];
    for (int j = 0; j < n; j++) mean[j] /= (float)width;
    for (int i = 0; i < width; i++)
        for (int j = 0; j < n; j++) variance[j] += (z[i][j] - mean[j]) * (z[i][j] - mean[j]);
    for (int j = 0; j < n; j++)
        for (int lane = 0; lane < LANES; lane++)
            inverse_deviation[j][lane] = 1 / sqrtf(variance[j][lane] / (float)width + NORM_EPSILON);
    for (int i = 0; i < width; i++) {
        float gain = net->parameters[layer.gain + i], shift = net->parameters[layer.shift + i];
        for (int j = 0; j < n; j++) {
            z[i][j] = (z[i][j] - mean[j]) * inverse_deviation[j];
            y[i][j] = activate(activation, gain * z[i][j] + shift);
        }
    }
}

/* With e the gradient of the normalised z:  d = (e - mean(e) - z mean(e z)) / deviation */
static void norm_backward(const MLP *net, Layer layer, Feature *z, Feature *y, Feature *d, int n) {
    const int width = layer.outputs, activation = net->activation;
    const vec *inverse_deviation = z[width];
    Feature sum_e = {0}, sum_ez = {0};
    for (int i = 0; i < width; i++) {
        float gain = net->parameters[layer.gain + i];
        vec d_gain = {0}, d_shift = {0};
        for (int j = 0; j < n; j++) {
            vec before = activate_backward(activation, y[i][j], d[i][j]), e = gain * before;
            d_gain += before * z[i][j];
            d_shift += before;
            sum_e[j] += e;
            sum_ez[j] += e * z[i][j];
            d[i][j] = e;
        }
        if (net->gradient) {
            net->gradient[layer.gain + i] += sum_lanes(d_gain);
            net->gradient[layer.shift + i] += sum_lanes(d_shift);
        }
    }
    const float share = 1 / (float)width;
    for (int i = 0; i < width; i++)
        for (int j = 0; j < n; j++)
            d[i][j] = (d[i][j] - share * (sum_e[j] + z[i][j] * sum_ez[j])) * inverse_deviation[j];
}

Feature *mlp_forward(const MLP *net, Feature *tape, int n) {
    Feature *x = tape;
    for (int k = 0;; k++) {
        Layer layer = layer_at(net, k);
        Weights w = {net->parameters + layer.weight, layer.inputs, 1, layer.outputs, layer.inputs};
        Feature *z = x + layer.inputs, *y = z + norm_features(net, layer.outputs);
        product(z, w, net->parameters + layer.bias, x, n);
        if (k == net->depth - 1) return z;
        if (net->layer_norm)
            norm_forward(net, layer, z, y, n);
        else
            for (int i = 0; i < layer.outputs; i++)
                for (int j = 0; j < n; j++) y[i][j] = activate(net->activation, z[i][j]);
        x = y;
    }
}

static void add_linear_gradient(float *gradient, Layer layer, Feature *x, Feature *d, int n) {
    add_outer_product(gradient + layer.weight, d, layer.outputs, x, layer.inputs, n);
    for (int o = 0; o < layer.outputs; o++) {
        vec sum = {0};
        for (int j = 0; j < n; j++) sum += d[o][j];
        gradient[layer.bias + o] += sum_lanes(sum);
    }
}

Feature *mlp_backward(const MLP *net, Feature *tape, Feature *d, Feature *spare, int first_input,
                      int n) {
    Feature *y = tape + tape_length(net) - net->sizes[net->depth];
    for (int k = net->depth - 1; k >= 0; k--) {
        Layer layer = layer_at(net, k);
        int hidden = k < net->depth - 1;
        Feature *z = hidden ? y - norm_features(net, layer.outputs) : y, *x = z - layer.inputs;
        if (hidden && net->layer_norm)
            norm_backward(net, layer, z, y, d, n);
        else if (hidden)
            for (int i = 0; i < layer.outputs; i++)
                for (int j = 0; j < n; j++)
                    d[i][j] = activate_backward(net->activation, y[i][j], d[i][j]);
        if (net->gradient) add_linear_gradient(net->gradient, layer, x, d, n);

        int first = k == 0 ? first_input : 0;
        Weights transposed = {net->parameters + layer.weight + first, 1, layer.inputs,
                              layer.inputs - first, layer.outputs};
        Feature *dx = spare;
        product(dx, transposed, NULL, d, n);
        spare = d, d = dx, y = x;
    }
    return d;
}
