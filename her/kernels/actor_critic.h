/* What the updates of DDPG, TD3, SAC and DQN share: their networks, a batch, and the critics. */
#pragma once

#include "kernels.h"

/* The metric critic is Q = -distance(f(state, u) - h(state, goal)).
 * The MLP critic has no h, and is Q = f(state, goal, u). */
typedef struct {
    const MLP *f, *h;
} Critic;

typedef struct {
    const MLP *actor, *target_actor;
    const Critic *critics, *target_critics;
    int critic_count, state_width, goal_width, action_width;
} Agent;

/* Arrays of [rows] or [rows, width]. Targets are clipped to [low, high]. */
typedef struct {
    int rows;
    const float *state, *goal, *u, *r, *discount, *state2, *goal2;
    const float *noise2, *noise; /* for the actions in state2 and in state; NULL if unused */
    float *d_goal;               /* gets the critic loss's gradient for an encoder, unless NULL */
    float low, high;
} Batch;

typedef struct {
    float critic_loss, mean_q, actor_loss, entropy;
} Figures;

/* One critic's pass over a block. */
typedef struct {
    Critic net;
    Feature *f_tape, *h_tape;
    Feature *embedding; /* h's output */
    Feature *slope;     /* Q's gradient with respect to f's output */
    vec *q;
} Pass;

/* The work on one block of a batch. */
typedef struct {
    const Agent *agent;
    const Batch *batch;
    int first, rows, n;
    Pass *passes;
    Feature *actor_tape, *d, *spare;
    Feature *action, *du, *noise, *d_goal;
    Feature share; /* each row's weight in a mean over the batch; 0 past the last row */
    Feature target;
} Block;

/* How many features the scratch memory must hold. */
EXPORT int scratch_length(const Agent *agent);

/* A block that stands before the batch's first. `passes` has room for every critic's. */
Block first_block(const Agent *agent, const Batch *batch, Pass *passes, Feature *scratch);

/* Move on to the next rows. Returns 0 after the last. */
int next_block(Block *b);

void read_rows(const Block *b, Feature *x, const float *array, int width);

/* Give a state and a goal to the actor and to `critics`, and run each h, which needs no action. */
void observe(Block *b, const Critic *critics, const float *state, const float *goal);

/* Sets the q of the first `count` passes for `b->action`, and writes the least to `lowest`. */
void evaluate(Block *b, int count, Feature lowest);

/* target = clip(r + discount * next_value, low, high) */
void set_target(Block *b, const Feature next_value);

/* critic_loss = sum over critics of mean((Q(state, goal, u) - target)^2) */
void add_critic_gradients(Block *b, Figures *figures);

/* Sets du to the gradient of -mean(lowest), after `evaluate` with the same arguments. */
void action_gradient(Block *b, int count, const Feature lowest);

/* Each adds an update's gradients to its networks', and writes `figures`. */
EXPORT void ddpg_gradients(const Agent *agent, const Batch *batch, Feature *scratch,
                           Figures *figures, int with_actor, float action_penalty);
EXPORT void dqn_gradients(const Agent *agent, const Batch *batch, Feature *scratch,
                          Figures *figures);
