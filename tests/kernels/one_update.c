/* The kernels as a program, for an emulator:  one_update AGENT ROWS LAYER_NORM ACTIVATION
 * It reads weights, a batch, noise and the actor's input as floats. It writes the actor's output
 * and its input's gradient, and then an update's figures, gradients and new weights. */
#include <stdio.h>
#include <stdlib.h>

#include "actor_critic.h"

void adam(float *, const float *, float *, float *, float *, size_t, double);
void forward(const MLP *, int, const float *, float *, Feature *, int);
void backward(const MLP *, int, const float *, float *, Feature *, Feature *);
void ddpg_gradients(const Agent *, const Batch *, Feature *, Figures *, int, float);
void sac_gradients(const Agent *, const Batch *, Feature *, Figures *, int, float, float);
void dqn_gradients(const Agent *, const Batch *, Feature *, Figures *);

static float *floats(int count) { return calloc(count, sizeof(float)); }

static Feature *features(int count) { return aligned_alloc(64, count * sizeof(Feature)); }

static float *read_floats(int count) {
    float *x = floats(count);
    if (fread(x, sizeof(float), count, stdin) != (size_t)count) exit(1);
    return x;
}

static void write_floats(const void *x, int count) { fwrite(x, sizeof(float), count, stdout); }

int main(int argc, char **argv) {
    if (argc != 5) return 1;
    const int sac = !strcmp(argv[1], "sac"), dqn = !strcmp(argv[1], "dqn");
    const int rows = atoi(argv[2]), layer_norm = atoi(argv[3]), activation = atoi(argv[4]);
    const int outputs = sac ? 4 : 2, actions = dqn ? 1 : 2, count = dqn ? 1 : 3;
    const int sizes[3][4] = {{6, 13, 22, outputs}, {4, 13, 22, 32}, {6, 13, 22, 32}};
    int starts[4] = {0};
    for (int k = 0; k < count; k++) {
        int linear = (sizes[k][0] + 1) * 13 + (13 + 1) * 22 + (22 + 1) * sizes[k][3];
        starts[k + 1] = starts[k] + linear + layer_norm * 2 * (13 + 22);
    }
    const int size = starts[count];
    float *w = read_floats(size), *gradient = floats(size), steps = 0;
    MLP nets[3]; /* the actor, f and h; each is its own target */
    for (int k = 0; k < count; k++)
        nets[k] = (MLP){3, layer_norm, activation, sizes[k], w + starts[k], gradient + starts[k]};

    Batch batch = {.rows = rows, .low = -1, .high = 0};
    batch.state = read_floats(2 * rows);
    batch.goal = read_floats(4 * rows);
    batch.u = read_floats(actions * rows);
    batch.r = read_floats(rows);
    batch.discount = read_floats(rows);
    batch.state2 = read_floats(2 * rows);
    batch.goal2 = read_floats(4 * rows);
    const float *noise = read_floats(4 * rows), *x = read_floats(6 * rows);
    if (sac) batch.noise2 = noise, batch.noise = noise + 2 * rows;

    MLP frozen = nets[0];
    frozen.gradient = NULL;
    float *y = floats(outputs * rows), *dx = floats(6 * rows);
    Feature *tapes = features((rows / BLOCK + 1) * tape_length(&frozen));
    forward(&frozen, rows, x, y, tapes, 1);
    backward(&frozen, rows, y, dx, tapes, features(2 * widest_layer(&frozen)));
    write_floats(y, outputs * rows);
    write_floats(dx, 6 * rows);

    Critic critic = {&nets[1], &nets[2]};
    Agent agent = {nets, nets, &critic, &critic, !dqn, 2, 4, actions};
    Feature *scratch = features(scratch_length(&agent));
    Figures figures;
    if (dqn)
        dqn_gradients(&agent, &batch, scratch, &figures);
    else if (sac)
        sac_gradients(&agent, &batch, scratch, &figures, 1, 0.05f, 0);
    else
        ddpg_gradients(&agent, &batch, scratch, &figures, 1, 0.3f);
    adam(w, gradient, floats(size), floats(size), &steps, size, 0.01);
    write_floats(&figures, 4);
    write_floats(gradient, size);
    write_floats(w, size);
    return 0;
}
