# @package _global_
env:
  preset: hand_reach
  id: HandReach-v3
budget: {fast: 120_000, general: 400_000}
n_cycles: 50
# Actions are joint positions, which the hand reaches within a few steps and must then hold to a
# centimetre: so a short horizon, little exploration, and next to no penalty on actions.
gamma: 0.6
noise_eps: 0.15
random_eps: 0.02
replay_k: 1
real_goal_share: 0.2
priority_share: 0.0
agent:
  actor_hidden: [128, 128]
  critic_hidden: [128, 128]
  lr: 1.0e-3
  action_penalty: 0.001
task:
  dense_scale: 0.03
