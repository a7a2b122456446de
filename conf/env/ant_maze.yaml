# @package _global_
defaults:
  - override /agent: td3
env:
  preset: ant_maze
  id: AntMaze_UMaze-v5
  # At full torque, this ant jumps and lands on its back.
  action_scale: 0.2
  action_repeat: 3
  train_path_length: 300
budget: {general: 1_000_000, paper: 5_000_000}
n_cycles: 500
n_batches: 30
warmup_steps: 5000
# All but the contact forces.
input_entries:
  [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26]
agent:
  actor_hidden: [128, 128]
  critic_hidden: [128, 128]
  critic: mlp
  lr: 1.0e-3
  action_penalty: 0.05
gamma: 0.95
n_step: 2
random_eps: 0.05
random_hold: 1
waypoint_distance: 2.0
curriculum: none
replay_strategy: {name: future, window: 30}
goal_noise: 0.3
priority_share: 0.0

task: {dense_scale: 2.0}
# On its back, the ant is 0.27 high, and cannot get up.
crashes: [{entry: 0, below: 0.35}]
# The ant's own symmetries. The maze lacks them, and is left to the planner. The observation has the
# height (0), the orientation (1-4), hip and ankle of four legs (5-12), the velocity (13-15), the
# spin (16-18) and the joints' speeds (19-26). The actions are for the legs 4, 1, 2 and 3.
symmetry:
  # Mirror y.
  - observation:
      negate: [2, 4, 14, 16, 18]
      swap: [[5, 11, -1, 0], [7, 9, -1, 0], [19, 25, -1, 0], [21, 23, -1, 0],
             [6, 12], [8, 10], [20, 26], [22, 24]]
    goal: {negate: [1]}
    action: {swap: [[0, 2, -1, 0], [4, 6, -1, 0], [1, 3], [5, 7]]}
  # Mirror x.
  - observation:
      negate: [3, 4, 13, 17, 18]
      swap: [[5, 7, -1, 0], [9, 11, -1, 0], [19, 21, -1, 0], [23, 25, -1, 0],
             [6, 8, -1, 0], [10, 12, -1, 0], [20, 22, -1, 0], [24, 26, -1, 0]]
    goal: {negate: [0]}
    action: {swap: [[2, 4, -1, 0], [0, 6, -1, 0], [3, 5, -1, 0], [1, 7, -1, 0]]}
  # Swap x and y.
  - observation:
      negate: [4, 5, 9, 18, 19, 23]
      swap: [[2, 3, -1, 0], [13, 14], [16, 17, -1, 0],
             [7, 11, -1, 0], [21, 25, -1, 0], [8, 12, -1, 0], [22, 26, -1, 0]]
    goal: {swap: [[0, 1]]}
    action: {negate: [2, 6], swap: [[0, 4, -1, 0], [1, 5, -1, 0]]}
  # Mirror the world's y and the body's x. That turns the ant round, which adds the headings that
  # episodes never start with.
  - observation:
      negate: [14, 17, 18]
      swap: [[1, 4], [2, 3], [5, 7, -1, 0], [9, 11, -1, 0], [19, 21, -1, 0], [23, 25, -1, 0],
             [6, 8, -1, 0], [10, 12, -1, 0], [20, 22, -1, 0], [24, 26, -1, 0]]
    goal: {negate: [1]}
    action: {swap: [[2, 4, -1, 0], [0, 6, -1, 0], [3, 5, -1, 0], [1, 7, -1, 0]]}
translations:
  - {observation: [], goal: [0], most: 4.0}
  - {observation: [], goal: [1], most: 4.0}
