# @package _global_
env:
  preset: fetch_slide
  id: FetchSlide-v4
budget: {general: 300_000}
n_cycles: 200
n_batches: 70
# A strike must be precise, which takes larger networks than a push that can be corrected.
agent:
  actor_hidden: [128, 128, 128]
  critic_hidden: [128, 128]
  lr: 1.0e-3
  # With a small penalty, the gripper moves at full speed and strikes glancing blows.
  action_penalty: 1.0
lr_halves_at: 30_000
gamma: 0.97
noise_eps: 0.1
random_eps: 0.1
replay_k: 1.5
real_goal_share: 0.3
goal_noise: 0.2
skip_coasting: true

# _fetch_object.yaml explains the entries of the observation.
task:
  coasting: {effector: [0, 1, 2], target: [3, 4, 5], radius: 0.07, still: 5.0e-4}
# Left and right of the robot.
symmetry:
  - observation:
      reflect: {1: 0.7491, 4: 0.7491}
      negate: [7, 11, 13, 15, 17, 19, 21]
      swap: [[9, 10], [23, 24]]
    goal: {reflect: {1: 0.7491}}
    action: {negate: [1]}
# Approximate, like the arm's response, and wrong near the table's edges.
translations:
  - {observation: [0, 3], goal: [0], most: 0.1}
  - {observation: [1, 4], goal: [1], most: 0.1}
guide:
  effector: [0, 1, 2]
  target: [3, 4, 5]
  action: [0, 1, 2]
  reach: 0.05
  radius: 0.03
  share: 0.2
