/* Everything from here on is the same for every policy. */

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "With -ffast-math, NaN cannot be kept out of actions. Add -fno-finite-math-only."
#endif

static int her_is_finite(const double *x, int count) {
    for (int i = 0; i < count; i++)
        if (!isfinite(x[i])) return 0;
    return 1;
}

/* NaN passes through. */
static double her_clip(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

#if HER_MARKERS
static double her_squared_distance(const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < HER_GOAL; i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

static int her_node(const double *point) {
    int nearest = 0;
    double least = INFINITY;
    for (int m = 0; m < HER_MARKERS; m++) {
        double squares = her_squared_distance(point, her_markers + m * HER_GOAL);
        if (squares < least) least = squares, nearest = m;
    }
    return her_marked[nearest];
}

/* A far goal is replaced by a waypoint. */
static void her_follow_waypoints(const double *ag, double *g) {
    if (her_squared_distance(ag, g) < HER_RADIUS * HER_RADIUS) return;
    int node = her_table[(long)her_node(ag) * HER_NODES + her_node(g)];
    for (int i = 0; i < HER_GOAL && node >= 0; i++) g[i] = her_nodes[node * HER_GOAL + i];
}
#endif

static void her_layer_norm(float *x, int width, const float *scale, const float *shift) {
    float mean = 0, variance = 0;
    for (int i = 0; i < width; i++) mean += x[i];
    mean /= (float)width;
    for (int i = 0; i < width; i++) variance += (x[i] - mean) * (x[i] - mean);
    float factor = 1 / sqrtf(variance / (float)width + 1e-5f);
    for (int i = 0; i < width; i++) x[i] = (x[i] - mean) * factor * scale[i] + shift[i];
}

/* Replaces the inputs in x by the outputs. A layer's weights are its matrix, its biases, and any
   scales and shifts of LayerNorm. */
static void her_network(float *x) {
    const float *w = her_weights;
    float y[HER_WIDEST];
    for (int layer = 0; layer < HER_LAYERS; layer++) {
        int inputs = her_sizes[layer], outputs = her_sizes[layer + 1];
        int hidden = layer + 1 < HER_LAYERS;
        for (int j = 0; j < outputs; j++) {
            y[j] = 0;
            for (int i = 0; i < inputs; i++) y[j] += *w++ * x[i];
        }
        for (int j = 0; j < outputs; j++) y[j] += *w++;
        if (hidden && HER_LAYER_NORM) {
            her_layer_norm(y, outputs, w, w + outputs);
            w += 2 * outputs;
        }
        for (int j = 0; j < outputs; j++) x[j] = hidden ? HER_ACTIVATE(y[j]) : y[j];
    }
}

/* `seen` has the observation, the achieved goal, the goal and any past, and then a zero. */
static int her_read(const double *observation, const double *achieved_goal,
                    const double *desired_goal, double *seen) {
    const double *given[] = {observation, achieved_goal, desired_goal};
    if (!her_is_finite(observation, HER_OBSERVATION_SIZE)) return 0;
    if (!her_is_finite(achieved_goal, HER_ACHIEVED_GOAL_SIZE)) return 0;
    if (!her_is_finite(desired_goal, HER_DESIRED_GOAL_SIZE)) return 0;
    for (int i = 0; i < HER_SEEN; i++) {
        double x = her_argument[i] < 0 ? 0 : given[her_argument[i]][her_index[i]];
        if (her_is_class[i]) x = x == her_class[i];
        seen[i] = i < HER_STATE ? (double)(HER_STATE_TYPE)x : x;
    }
    seen[HER_SEEN + HER_PAST] = 0;
#if HER_MARKERS
    her_follow_waypoints(seen + HER_STATE, seen + HER_STATE + HER_GOAL);
#endif
    return 1;
}

/* Writes the action in [-1, 1], or the number of a discrete one. Returns 0 if there is none. */
static int her_decide(const double *seen, float *u) {
    float x[HER_WIDEST];
    for (int i = 0; i < her_sizes[0]; i++) {
        double raw = her_clip(seen[her_plus[i]] - seen[her_minus[i]], -HER_RAW_CLIP, HER_RAW_CLIP);
        x[i] = (float)her_clip((raw - her_mean[i]) / her_std[i], -HER_CLIP, HER_CLIP);
    }
    her_network(x);
    for (int i = 0; i < her_sizes[HER_LAYERS]; i++)
        if (!isfinite(x[i])) return 0;
#if HER_CHOICES
    int best = 0;
    for (int i = 1; i < HER_CHOICES; i++)
        if (x[i] > x[best]) best = i;
    u[0] = (float)best;
#else
    for (int i = 0; i < HER_ACTION_SIZE; i++)
        u[i] = HER_SQUASH ? tanhf(x[i]) : (float)her_clip(x[i], -1, 1);
#endif
    return 1;
}

static void her_write(const float *u, double *action) {
    for (int i = 0; i < HER_ACTION_SIZE; i++) {
#if HER_CHOICES
        action[i] = her_choices[(int)u[0] * HER_ACTION_SIZE + i];
#else
        double low = her_low[i], high = her_high[i];
        action[i] = her_clip((high + low) / 2 + (high - low) / 2 * (double)u[i], low, high);
#endif
    }
}

#if HER_MEMORY
void her_reset(her_state *state, const double *last_action) {
    state->running = 0;
    for (int i = 0; i < HER_U; i++) state->u[i] = her_idle_u[i];
    if (!last_action || !her_is_finite(last_action, HER_ACTION_SIZE)) return;
#if !HER_CHOICES
    for (int i = 0; i < HER_U; i++) {
        double low = her_low[i], high = her_high[i];
        if (high > low) state->u[i] = (float)((2 * last_action[i] - high - low) / (high - low));
    }
#endif
}

/* The past has earlier decisions, the newest first: each an observation, an achieved goal and an
   action. Before an episode's start, they repeat its first state, without an action. */
static void her_recall(const her_state *state, double *seen) {
    for (int i = 0; i < HER_PAST; i++) {
        int column = i % HER_DECISION;
        double at_start = column < HER_STATE + HER_GOAL ? seen[column] : 0;
        seen[HER_SEEN + i] = state->running ? state->past[i] : at_start;
    }
}

static void her_remember(her_state *state, const double *seen) {
    for (int i = 0; i < HER_PAST; i++) {
        int entry = i - HER_STATE - HER_GOAL;
        if (i >= HER_DECISION) state->past[i] = seen[HER_SEEN + i - HER_DECISION];
        else if (entry < 0) state->past[i] = seen[i];
        else state->past[i] = HER_CHOICES ? entry == (int)state->u[0] : (double)state->u[entry];
    }
}

/* After a faulty input, actions go towards the idle one as fast as they may, and the past is
   forgotten. */
void her_step(her_state *state, const double *observation, const double *achieved_goal,
              const double *desired_goal, double *action) {
    double seen[HER_SEEN + HER_PAST + 1];
    float u[HER_ACTION_SIZE];
    int sound = her_read(observation, achieved_goal, desired_goal, seen);
    if (sound) her_recall(state, seen);
    sound = sound && her_decide(seen, u);
    for (int i = 0; i < HER_U; i++) {
        double wanted = sound ? u[i] : her_idle_u[i], last = state->u[i];
        double next = her_clip(wanted, last - her_max_change[i], last + her_max_change[i]);
        /* The action that her_reset was given may have lain outside the policy's range. */
        state->u[i] = (float)(HER_CHOICES ? next : her_clip(next, -1, 1));
    }
    if (sound) her_remember(state, seen);
    state->running = sound;
    her_write(state->u, action);
}
#else
void her_act(const double *observation, const double *achieved_goal, const double *desired_goal,
             double *action) {
    double seen[HER_SEEN + 1];
    float u[HER_ACTION_SIZE];
    if (her_read(observation, achieved_goal, desired_goal, seen) && her_decide(seen, u))
        her_write(u, action);
    else
        for (int i = 0; i < HER_ACTION_SIZE; i++) action[i] = her_idle[i];
}
#endif
