/* The critics of her/nn/critics.py, and their loss in her/agents/actor_critic.py. */
#include "actor_critic.h"

static int outputs(const MLP *net) { return net->sizes[net->depth]; }

static int max(int a, int b) { return a > b ? a : b; }

static int widest(const Agent *agent) {
    int most = widest_layer(agent->actor);
    if (agent->critic_count) {
        const Critic critic = agent->critics[0];
        most = max(most, max(widest_layer(critic.f), critic.h ? widest_layer(critic.h) : 0));
    }
    return most;
}

static int pass_length(Critic critic) {
    return tape_length(critic.f) + (critic.h ? tape_length(critic.h) : 0) + outputs(critic.f) + 1;
}

int scratch_length(const Agent *agent) {
    int passes = agent->critic_count ? agent->critic_count * pass_length(agent->critics[0]) : 0;
    return 2 * widest(agent) + tape_length(agent->actor) + 3 * agent->action_width +
           agent->goal_width + passes;
}

Block first_block(const Agent *agent, const Batch *batch, Pass *passes, Feature *scratch) {
    Block b = {.agent = agent, .batch = batch, .first = -BLOCK, .passes = passes, .d = scratch};
    b.spare = b.d + widest(agent);
    b.actor_tape = b.spare + widest(agent);
    b.action = b.actor_tape + tape_length(agent->actor);
    b.du = b.action + agent->action_width;
    b.noise = b.du + agent->action_width;
    b.d_goal = b.noise + agent->action_width;
    for (int k = 0; k < agent->critic_count; k++) {
        const Critic critic = agent->critics[k];
        Feature *start = b.d_goal + agent->goal_width + k * pass_length(critic);
        passes[k] = (Pass){.q = *start, .slope = start + 1};
        passes[k].f_tape = passes[k].slope + outputs(critic.f);
        passes[k].h_tape = passes[k].f_tape + tape_length(critic.f);
    }
    return b;
}

int next_block(Block *b) {
    b->first += BLOCK;
    b->rows = block_rows(b->batch->rows, b->first);
    b->n = vectors_for(b->rows);
    for (int row = 0; row < b->n * LANES; row++)
        ((float *)b->share)[row] = row < b->rows ? 1 / (float)b->batch->rows : 0;
    return b->rows > 0;
}

void read_rows(const Block *b, Feature *x, const float *array, int width) {
    to_features(x, array + (size_t)b->first * width, b->rows, width);
}

static void copy(Feature *to, Feature *from, int features) {
    memcpy(to, from, (size_t)features * sizeof(Feature));
}

static void add(Feature *sum, Feature *x, int features, int n) {
    for (int i = 0; i < features; i++)
        for (int j = 0; j < n; j++) sum[i][j] += x[i][j];
}

void observe(Block *b, const Critic *critics, const float *state, const float *goal) {
    int states = b->agent->state_width, both = states + b->agent->goal_width;
    read_rows(b, b->actor_tape, state, states);
    read_rows(b, b->actor_tape + states, goal, both - states);
    for (int k = 0; k < b->agent->critic_count; k++) {
        Pass *p = &b->passes[k];
        p->net = critics[k];
        copy(p->f_tape, b->actor_tape, p->net.h ? states : both);
        if (p->net.h) {
            copy(p->h_tape, b->actor_tape, both);
            p->embedding = mlp_forward(p->net.h, p->h_tape, b->n);
        }
    }
}

/* With x = f - h split in halves, Q = -(mean(x_first^2) + max(relu(x_second))). */
static void metric_head(Pass *p, Feature *output, int n) {
    const int half = outputs(p->net.f) / 2;
    Feature *x = p->slope;
    for (int j = 0; j < n; j++) {
        vec squares = {0}, most = {0}, ties = {0};
        for (int i = 0; i < 2 * half; i++) x[i][j] = output[i][j] - p->embedding[i][j];
        for (int i = 0; i < half; i++) squares += x[i][j] * x[i][j];
        for (int i = half; i < 2 * half; i++)
            most = where((x[i][j] > most) | (x[i][j] != x[i][j]), x[i][j], most);
        p->q[j] = -(squares / (float)half + most);

        for (int i = half; i < 2 * half; i++) ties += where(x[i][j] == most, splat(1), splat(0));
        vec slope = where(most > 0, -1 / ties, splat(0)); /* as in torch, ties share it */
        for (int i = 0; i < half; i++) p->slope[i][j] = x[i][j] * (-2 / (float)half);
        for (int i = half; i < 2 * half; i++)
            p->slope[i][j] = where(x[i][j] == most, slope, splat(0));
    }
}

static int first_action(const Block *b, const Pass *p) {
    return p->net.f->sizes[0] - b->agent->action_width;
}

void evaluate(Block *b, int count, Feature lowest) {
    for (int k = 0; k < count; k++) {
        Pass *p = &b->passes[k];
        copy(p->f_tape + first_action(b, p), b->action, b->agent->action_width);
        Feature *output = mlp_forward(p->net.f, p->f_tape, b->n);
        if (p->net.h)
            metric_head(p, output, b->n);
        else
            for (int j = 0; j < b->n; j++) p->q[j] = output[0][j], p->slope[0][j] = splat(1);
        for (int j = 0; j < b->n; j++) {
            vec q = p->q[j];
            lowest[j] = k == 0 ? q : where((q < lowest[j]) | (q != q), q, lowest[j]);
        }
    }
}

void set_target(Block *b, const Feature next_value) {
    Feature r, discount;
    read_rows(b, &r, b->batch->r, 1);
    read_rows(b, &discount, b->batch->discount, 1);
    for (int j = 0; j < b->n; j++)
        b->target[j] = clip(r[j] + discount[j] * next_value[j], b->batch->low, b->batch->high);
}

/* Backward through f or h, from the loss's gradient `dq` with respect to Q. */
static Feature *backward_from_q(Block *b, const Pass *p, const MLP *net, Feature *tape,
                                const Feature dq, int first_input) {
    const float sign = tape == p->f_tape ? 1 : -1;
    for (int i = 0; i < outputs(net); i++)
        for (int j = 0; j < b->n; j++) b->d[i][j] = sign * dq[j] * p->slope[i][j];
    return mlp_backward(net, tape, b->d, b->spare, first_input, b->n);
}

void add_critic_gradients(Block *b, Figures *figures) {
    const Agent *agent = b->agent;
    const int goals = b->batch->d_goal ? agent->goal_width : 0;
    Feature lowest, dq;
    read_rows(b, b->action, b->batch->u, agent->action_width);
    evaluate(b, agent->critic_count, lowest);
    memset(b->d_goal, 0, (size_t)goals * sizeof(Feature));
    vec loss = {0}, mean_q = {0};
    for (int k = 0; k < agent->critic_count; k++) {
        const Pass *p = &b->passes[k];
        for (int j = 0; j < b->n; j++) {
            vec error = p->q[j] - b->target[j];
            loss += b->share[j] * error * error;
            dq[j] = 2 * b->share[j] * error;
        }
        if (p->net.h) backward_from_q(b, p, p->net.f, p->f_tape, dq, p->net.f->sizes[0]);
        /* The goal follows the state in the input of h, or of the MLP critic's f. */
        const MLP *net = p->net.h ? p->net.h : p->net.f;
        int first_input = goals ? agent->state_width : net->sizes[0];
        Feature *tape = p->net.h ? p->h_tape : p->f_tape;
        add(b->d_goal, backward_from_q(b, p, net, tape, dq, first_input), goals, b->n);
    }
    if (goals)
        from_features(b->batch->d_goal + (size_t)b->first * goals, b->d_goal, b->rows, goals);
    for (int j = 0; j < b->n; j++) mean_q += b->share[j] * b->passes[0].q[j];
    figures->critic_loss += sum_lanes(loss);
    figures->mean_q += sum_lanes(mean_q);
}

void action_gradient(Block *b, int count, const Feature lowest) {
    Feature dq, unclaimed; /* a row's gradient goes to the first critic that gave its lowest Q */
    memcpy(unclaimed, b->share, sizeof(Feature));
    memset(b->du, 0, (size_t)b->agent->action_width * sizeof(Feature));
    for (int k = 0; k < count; k++) {
        const Pass *p = &b->passes[k];
        for (int j = 0; j < b->n; j++) {
            dq[j] = where(p->q[j] == lowest[j], -unclaimed[j], splat(0));
            unclaimed[j] += dq[j];
        }
        MLP frozen = *p->net.f;
        frozen.gradient = NULL;
        Feature *du = backward_from_q(b, p, &frozen, p->f_tape, dq, first_action(b, p));
        add(b->du, du, b->agent->action_width, b->n);
    }
}
