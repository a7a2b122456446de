/* Drawing transitions and their hindsight goals, as in her/replay/buffer.py and goals.py.
 *
 * Random numbers are used in the same order as there, so both give the same result. */
#include "kernels.h"

/* A NumPy bit generator. */
typedef struct {
    double (*next_double)(void *state); /* from 0 up to 1 */
    uint32_t (*next_uint32)(void *state);
    void *state;
} Random;

/* Positions of rows, in a ring as long as the buffer. */
typedef struct {
    const int32_t *items;
    int64_t first, size;
} Queue;

/* `ag`, `g` and `left` say at which byte of a row those fields begin. */
typedef struct {
    const char *rows;
    int64_t capacity, row_bytes, ag, g, left, goal_bytes;
    Queue steps, priority_steps;
} Buffer;

static double uniform(const Random *random) { return random->next_double(random->state); }

/* An integer from 0 up to `limit`, by the method of Lemire 2019, which Generator.integers uses. */
static int64_t below(const Random *random, int64_t limit) {
    if (limit == 1) return 0;
    uint64_t product;
    do product = random->next_uint32(random->state) * (uint64_t)limit;
    while ((uint32_t)product < limit && (uint32_t)product < (1ll << 32) % limit);
    return (int64_t)(product >> 32);
}

/* No index goes around the ring twice. */
static int64_t wrap(const Buffer *buffer, int64_t index) {
    return index < buffer->capacity ? index : index - buffer->capacity;
}

static int64_t draw_from(const Buffer *buffer, const Queue *queue, const Random *random) {
    return queue->items[wrap(buffer, queue->first + below(random, queue->size))];
}

static const char *row_at(const Buffer *buffer, int64_t position) {
    return buffer->rows + wrap(buffer, position) * buffer->row_bytes;
}

/* Writes `n` positions. `lots` is room for `n` numbers. */
EXPORT void draw_positions(const Buffer *buffer, const Random *random, int n, double priority_share,
                           double *lots, int64_t *positions) {
    for (int i = 0; i < n; i++) positions[i] = draw_from(buffer, &buffer->steps, random);
    if (priority_share == 0 || buffer->priority_steps.size == 0) return;
    for (int i = 0; i < n; i++) lots[i] = uniform(random);
    for (int i = 0; i < n; i++)
        if (lots[i] < priority_share)
            positions[i] = draw_from(buffer, &buffer->priority_steps, random);
}

/* Writes a goal for each position: one achieved within `window` later steps, another episode's
 * desired goal, or its own. A `window` of 0 reaches to the episode's end. */
EXPORT void future_goals(const Buffer *buffer, const Random *random, int n,
                         const int64_t *positions, double achieved_share, double real_share,
                         int window, double *lots, char *goals) {
    const size_t size = (size_t)buffer->goal_bytes;
    for (int i = 0; i < n; i++) lots[i] = uniform(random);
    for (int i = 0; i < n; i++) {
        const char *row = row_at(buffer, positions[i]), *goal = row + buffer->g;
        if (lots[i] < achieved_share) {
            int32_t left = *(const int32_t *)(row + buffer->left);
            int64_t ahead = 1 + below(random, window && window < left ? window : left);
            goal = row_at(buffer, positions[i] + ahead) + buffer->ag;
        }
        memcpy(goals + i * size, goal, size);
    }
    for (int i = 0; i < n; i++)
        if (lots[i] >= achieved_share && lots[i] >= 1 - real_share) {
            const char *other = row_at(buffer, draw_from(buffer, &buffer->steps, random));
            memcpy(goals + i * size, other + buffer->g, size);
        }
}
