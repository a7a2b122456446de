# @package _global_
# Plappert et al. 2018, "Multi-Goal Reinforcement Learning", as in OpenAI Baselines.
recipe: paper
fit_defaults: false
symmetry: []
translations: []
guide: null
crashes: []
task: {sparse_at: null, dense_scale: null, coasting: null}
env:
  num_envs: 2
  train_path_length: null
  action_repeat: 1
  action_scale: 1.0
agent:
  actor_hidden: [256, 256, 256]
  critic_hidden: [256, 256, 256]
  critic: mlp
  layer_norm: false
  lr: 1.0e-3
  actor_every: 1
  targets_every: ${n_batches}
  action_penalty: 1.0
cycle_steps: null
n_batches: 40
n_cycles: 50
overlap: false
noise_eps: 0.2
random_eps: 0.3
random_hold: 1
warmup_steps: 0
batch_size: 256
replay_strategy: {name: future, window: null}
replay_k: 4
real_goal_share: 0.0
goal_noise: 0.0
priority_share: 0.0
skip_coasting: false
n_step: 1
gamma: auto
lookahead: 1.0
polyak: 0.95
policy_average: 0.0
lr_halves_at: null
input_entries: null
relative_goals: false
min_std: 0.01
raw_clip: 200.0
