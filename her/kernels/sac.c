/* The gradients of the losses in her/agents/sac.py. */
#include <math.h>

#include "actor_critic.h"

static const float LOWEST_LOG_STD = -5, HIGHEST_LOG_STD = 2, HALF_LOG_TWO_PI = 0.91893853f;

/* log(1 - tanh(x)^2), without overflow */
static vec log_slope(vec x) {
    vec size = where(x < 0, -x, x), tail = exp_minus_one(-2 * size) + 1;
    for (int lane = 0; lane < LANES; lane++) tail[lane] = logf(1 + tail[lane]);
    return 2 * (0.69314718f - size - tail);
}

/* action = tanh(mean + std * noise), and its log-density. Returns the actor's [mean, log std]. */
static Feature *sample(Block *b, const float *noise, Feature log_density) {
    const int actions = b->agent->action_width;
    Feature *output = mlp_forward(b->agent->actor, b->actor_tape, b->n);
    read_rows(b, b->noise, noise, actions);
    memset(log_density, 0, sizeof(Feature));
    for (int i = 0; i < actions; i++)
        for (int j = 0; j < b->n; j++) {
            vec log_std = clip(output[actions + i][j], LOWEST_LOG_STD, HIGHEST_LOG_STD);
            vec drawn = b->noise[i][j], x = output[i][j] + (exp_minus_one(log_std) + 1) * drawn;
            b->action[i][j] = tanh_of(x);
            log_density[j] -= 0.5f * drawn * drawn + log_std + HALF_LOG_TWO_PI + log_slope(x);
        }
    return output;
}

/* target = r + discount * (min Q'(state2, goal2, u2) - weight * log pi(u2)) */
static void compute_target(Block *b, float weight) {
    Feature log_density, next_value;
    observe(b, b->agent->target_critics, b->batch->state2, b->batch->goal2);
    sample(b, b->batch->noise2, log_density);
    evaluate(b, b->agent->critic_count, next_value);
    for (int j = 0; j < b->n; j++) next_value[j] -= weight * log_density[j];
    set_target(b, next_value);
}

/* actor_loss = mean(weight * log pi(u) - min Q(state, goal, u)), for u drawn from pi */
static void add_actor_gradient(Block *b, float weight, Figures *figures) {
    const Agent *agent = b->agent;
    const int actions = agent->action_width;
    Feature log_density, q, *output = sample(b, b->batch->noise, log_density);
    evaluate(b, agent->critic_count, q);
    action_gradient(b, agent->critic_count, q);
    vec loss = {0}, entropy = {0};
    for (int j = 0; j < b->n; j++) {
        loss += b->share[j] * (weight * log_density[j] - q[j]);
        entropy -= b->share[j] * log_density[j];
    }
    figures->actor_loss += sum_lanes(loss);
    figures->entropy += sum_lanes(entropy);
    for (int i = 0; i < actions; i++)
        for (int j = 0; j < b->n; j++) {
            vec u = b->action[i][j], raw = output[actions + i][j];
            vec log_std = clip(raw, LOWEST_LOG_STD, HIGHEST_LOG_STD);
            vec dx = b->du[i][j] * (1 - u * u) + weight * b->share[j] * 2 * u;
            vec std = exp_minus_one(log_std) + 1;
            vec d_log_std = dx * std * b->noise[i][j] - weight * b->share[j];
            b->d[i][j] = dx;
            b->d[actions + i][j] = where(raw == log_std, d_log_std, splat(0));
        }
    mlp_backward(agent->actor, b->actor_tape, b->d, b->spare, agent->actor->sizes[0], b->n);
}

/* Adds to the critics' gradient and, if `with_actor`, to the actor's. The weights are the
 * entropy's, in the actor's loss and in the target. */
EXPORT void sac_gradients(const Agent *agent, const Batch *batch, Feature *scratch,
                          Figures *figures, int with_actor, float weight, float target_weight) {
    Pass passes[agent->critic_count];
    *figures = (Figures){0};
    for (Block b = first_block(agent, batch, passes, scratch); next_block(&b);) {
        compute_target(&b, target_weight);
        observe(&b, agent->critics, batch->state, batch->goal);
        add_critic_gradients(&b, figures);
        if (with_actor) add_actor_gradient(&b, weight, figures);
    }
}
