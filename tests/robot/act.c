/* Reads rows of an observation, an achieved goal and a goal as doubles, and writes their actions. */
#include <stdio.h>

#define HER_DECLARATIONS_ONLY
#include "policy.c"

int main(void) {
    double row[HER_OBSERVATION_SIZE + HER_ACHIEVED_GOAL_SIZE + HER_DESIRED_GOAL_SIZE];
    double *achieved = row + HER_OBSERVATION_SIZE, *desired = achieved + HER_ACHIEVED_GOAL_SIZE;
    double action[HER_ACTION_SIZE];
#ifdef EPISODE /* the steps of each, for a policy with a memory */
    her_state state;
#endif
    for (int t = 0; fread(row, sizeof row, 1, stdin); t++) {
#ifdef EPISODE
        if (t % EPISODE == 0) her_reset(&state);
        her_step(&state, row, achieved, desired, action);
#else
        her_act(row, achieved, desired, action);
#endif
        fwrite(action, sizeof action, 1, stdout);
    }
    return 0;
}
