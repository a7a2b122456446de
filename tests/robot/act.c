/* Reads rows of an observation, an achieved goal and a goal as doubles, and writes their actions. */
#include <stdio.h>
#include <string.h>

#define HER_DECLARATIONS_ONLY
#include "policy.c"

int main(void) {
    double row[HER_OBSERVATION_SIZE + HER_ACHIEVED_GOAL_SIZE + HER_DESIRED_GOAL_SIZE];
    double *achieved = row + HER_OBSERVATION_SIZE, *desired = achieved + HER_ACHIEVED_GOAL_SIZE;
    double action[HER_ACTION_SIZE];
#ifdef EPISODE /* the steps of each, for a policy with a memory */
    her_state state;
#endif
#ifdef MOVING /* the action that the robot follows at first. It then keeps each episode's last */
    const double *last_action = memcpy(action, (double[]){MOVING}, sizeof action);
#else
#define last_action NULL
#endif
    for (int t = 0; fread(row, sizeof row, 1, stdin); t++) {
#ifdef EPISODE
        if (t % EPISODE == 0) her_reset(&state, last_action);
        her_step(&state, row, achieved, desired, action);
#else
        her_act(row, achieved, desired, action);
#endif
        fwrite(action, sizeof action, 1, stdout);
    }
    return 0;
}
