/* The gradients of the losses in her/agents/ddpg.py, and so of TD3's. */
#include "actor_critic.h"

/* action = tanh(actor(state, goal)) */
static void act(Block *b, const MLP *actor) {
    Feature *output = mlp_forward(actor, b->actor_tape, b->n);
    for (int i = 0; i < b->agent->action_width; i++)
        for (int j = 0; j < b->n; j++) b->action[i][j] = tanh_of(output[i][j]);
}

/* target = r + discount * min Q'(state2, goal2, actor'(state2, goal2)). TD3 adds noise. */
static void compute_target(Block *b) {
    const Agent *agent = b->agent;
    observe(b, agent->target_critics, b->batch->state2, b->batch->goal2);
    act(b, agent->target_actor);
    if (b->batch->noise2) {
        read_rows(b, b->noise, b->batch->noise2, agent->action_width);
        for (int i = 0; i < agent->action_width; i++)
            for (int j = 0; j < b->n; j++)
                b->action[i][j] = clip(b->action[i][j] + b->noise[i][j], -1, 1);
    }
    Feature next_q;
    evaluate(b, agent->critic_count, next_q);
    set_target(b, next_q);
}

/* actor_loss = action_penalty * mean(u^2) - mean(Q(state, goal, u)), for the actor's own u */
static void add_actor_gradient(Block *b, float action_penalty, Figures *figures) {
    const Agent *agent = b->agent;
    Feature q;
    act(b, agent->actor);
    evaluate(b, 1, q);
    action_gradient(b, 1, q);
    const float penalty = action_penalty / (float)agent->action_width;
    vec loss = {0};
    for (int j = 0; j < b->n; j++) loss -= b->share[j] * q[j];
    for (int i = 0; i < agent->action_width; i++)
        for (int j = 0; j < b->n; j++) {
            vec u = b->action[i][j];
            loss += penalty * b->share[j] * u * u;
            b->d[i][j] = (b->du[i][j] + 2 * penalty * b->share[j] * u) * (1 - u * u);
        }
    figures->actor_loss += sum_lanes(loss);
    mlp_backward(agent->actor, b->actor_tape, b->d, b->spare, agent->actor->sizes[0], b->n);
}

/* Adds to the critics' gradient and, if `with_actor`, to the actor's. */
EXPORT void ddpg_gradients(const Agent *agent, const Batch *batch, Feature *scratch,
                           Figures *figures, int with_actor, float action_penalty) {
    Pass passes[agent->critic_count];
    *figures = (Figures){0};
    for (Block b = first_block(agent, batch, passes, scratch); next_block(&b);) {
        compute_target(&b);
        observe(&b, agent->critics, batch->state, batch->goal);
        add_critic_gradients(&b, figures);
        if (with_actor) add_actor_gradient(&b, action_penalty, figures);
    }
}
