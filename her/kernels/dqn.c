/* The gradient of the loss in her/agents/dqn.py. Its network is the agent's actor. */
#include "actor_critic.h"

static Feature *values(Block *b, const MLP *net, const float *state, const float *goal) {
    observe(b, NULL, state, goal);
    return mlp_forward(net, b->actor_tape, b->n);
}

/* picked = q[action], where `action` holds indices */
static void pick(Feature picked, Feature *q, const Feature action, int choices, int n) {
    for (int j = 0; j < n; j++) {
        picked[j] = q[0][j];
        for (int i = 1; i < choices; i++)
            picked[j] = where(action[j] == (float)i, q[i][j], picked[j]);
    }
}

/* target = r + discount * Q'(state2, goal2, argmax Q(state2, goal2)) */
static void compute_target(Block *b, int choices) {
    Feature preferred, next_value;
    Feature *q = values(b, b->agent->actor, b->batch->state2, b->batch->goal2);
    for (int j = 0; j < b->n; j++) {
        vec most = q[0][j];
        preferred[j] = splat(0);
        for (int i = 1; i < choices; i++) {
            preferred[j] = where(q[i][j] > most, splat((float)i), preferred[j]);
            most = where(q[i][j] > most, q[i][j], most);
        }
    }
    q = mlp_forward(b->agent->target_actor, b->actor_tape, b->n);
    pick(next_value, q, preferred, choices, b->n);
    set_target(b, next_value);
}

/* Adds the gradient of  critic_loss = mean((Q(state, goal, u) - target)^2) */
EXPORT void dqn_gradients(const Agent *agent, const Batch *batch, Feature *scratch,
                          Figures *figures) {
    const MLP *net = agent->actor;
    const int choices = net->sizes[net->depth], goals = batch->d_goal ? agent->goal_width : 0;
    *figures = (Figures){0};
    for (Block b = first_block(agent, batch, NULL, scratch); next_block(&b);) {
        compute_target(&b, choices);
        Feature q, action;
        read_rows(&b, &action, batch->u, 1);
        pick(q, values(&b, net, batch->state, batch->goal), action, choices, b.n);
        for (int j = 0; j < b.n; j++) {
            vec error = q[j] - b.target[j];
            figures->critic_loss += sum_lanes(b.share[j] * error * error);
            figures->mean_q += sum_lanes(b.share[j] * q[j]);
            for (int i = 0; i < choices; i++)
                b.d[i][j] = where(action[j] == (float)i, 2 * b.share[j] * error, splat(0));
        }
        Feature *d = mlp_backward(net, b.actor_tape, b.d, b.spare, net->sizes[0] - goals, b.n);
        if (goals) from_features(batch->d_goal + (size_t)b.first * goals, d, b.rows, goals);
    }
}
