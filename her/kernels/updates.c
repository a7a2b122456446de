/* Many updates of DDPG, TD3 or DQN in one call: the loop of her/training/updater.py. */
#include "actor_critic.h"

typedef struct {
    float *w, *gradient, *m, *v, *steps;
    size_t size;
} Optimizer;

typedef struct {
    float *w;
    const float *source;
    size_t size;
} Target;

/* The critics' optimiser comes first, and then any actor's. */
typedef struct {
    const Optimizer *optimizers;
    const Target *targets;
    int optimizer_count, target_count;
} Weights;

static void move_target(const Target *target, float share) {
    for (size_t i = 0; i < target->size; i++)
        target->w[i] += share * (target->source[i] - target->w[i]);
}

/* The batch whose rows follow this one's. */
static Batch next_batch(const Agent *agent, Batch batch) {
    const size_t rows = (size_t)batch.rows;
    batch.state += rows * agent->state_width, batch.state2 += rows * agent->state_width;
    batch.goal += rows * agent->goal_width, batch.goal2 += rows * agent->goal_width;
    batch.u += rows * agent->action_width;
    batch.r += rows, batch.discount += rows;
    if (batch.noise2) batch.noise2 += rows * agent->action_width;
    return batch;
}

/* `plan` has a row for each of the `count` updates: each optimiser's learning rate, and then the
 * share of the way that each target moves. A zero leaves one out. `figures` gets a row too. */
EXPORT void run_updates(const Agent *agent, const Batch *first, Feature *scratch, Figures *figures,
                        const Weights *weights, int count, const double *plan,
                        float action_penalty) {
    const int optimizers = weights->optimizer_count;
    Batch batch = *first;
    for (int update = 0; update < count; update++, plan += optimizers + weights->target_count) {
        for (int k = 0; k < optimizers; k++)
            memset(weights->optimizers[k].gradient, 0, weights->optimizers[k].size * sizeof(float));
        if (agent->critic_count)
            ddpg_gradients(agent, &batch, scratch, &figures[update], plan[1] > 0, action_penalty);
        else
            dqn_gradients(agent, &batch, scratch, &figures[update]);
        for (int k = 0; k < optimizers; k++) {
            const Optimizer *o = &weights->optimizers[k];
            if (plan[k] > 0) adam(o->w, o->gradient, o->m, o->v, o->steps, o->size, plan[k]);
        }
        for (int k = 0; k < weights->target_count; k++)
            if (plan[optimizers + k] > 0)
                move_target(&weights->targets[k], (float)plan[optimizers + k]);
        batch = next_batch(agent, batch);
    }
}
