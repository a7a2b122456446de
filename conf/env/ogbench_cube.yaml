# @package _global_
defaults:
  - override /agent: gciql
env:
  preset: ogbench_cube
  id: ogbench:cube-single-v0
  # The cube's position, which the observation holds in units of 0.1 m.
  wrappers:
    - {name: "her.ext:GoalFromInfo", entries: [19, 20, 21], radius: 0.4, tasks: 5}
dataset: cube-single-play-v0.npz
budget: {general: 50_000}
n_cycles: 500
agent: {cloning: 2.0}
# The joints' speeds (6-11), the hand's position (12-14) and yaw (15, 16), the gripper (17, 18), the
# cube's position (19-21), and the cosine and sine of its yaw (26, 27). Without the speeds, the policy
# cannot tell whether it is lowering the cube or lifting it.
input_entries: [6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 26, 27]
# A quarter turn and a half turn of the cube, which looks the same from its four sides.
symmetry:
  - {observation: {negate: [26], swap: [[26, 27]]}, action: {}}
  - {observation: {negate: [26, 27]}, action: {}}
translations:
  - {observation: [12, 19], goal: [0], most: 0.5}
  - {observation: [13, 20], goal: [1], most: 0.5}
