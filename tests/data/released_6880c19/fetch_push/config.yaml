format: 1
seed: 0
recipe: fast
steps: 300
stop_at_success: null
run_dir: fetch_push
resume: null
init_from: null
device: cpu
threads: 1
env:
  preset: fetch_push
  id: FetchPush-v4
  kwargs: {}
  num_envs: 1
  workers: 0
  max_path_length: null
  observation_keys: null
  goal_key: desired_goal
  achieved_key: achieved_goal
  success_key: null
  render: false
  render_kwargs: {}
agent:
  actor_hidden:
  - 12
  - 12
  critic_hidden:
  - 12
  critic: auto
  layer_norm: true
  lr: 0.0025
  actor_every: 2
  targets_every: 2
  name: ddpg
  action_penalty: 0.3
task:
  name: goal
  sparse_at: null
  dense_scale: null
  coasting: null
cycle_steps: 50
n_batches: 4
n_cycles: 2
overlap: true
max_steps_per_update: 4.0
discard_incomplete: false
n_test_rollouts: 1
n_confirm_rollouts: 0
target_success: null
video_every: 0
noise_eps: 0.2
random_eps: 0.2
random_hold: 3.0
warmup_steps: 60
buffer_size: 1000000
batch_size: 32
replay_strategy: future
replay_k: 4.0
real_goal_share: 0.1
goal_noise: 0.0
priority_share: 0.8
n_step: 1
gamma: auto
lookahead: 0.4
polyak: 0.95
relative_goals: true
min_std: auto
norm_clip: 5.0
raw_clip: null
symmetry:
- observation:
    reflect:
      '1': 0.7491
      '4': 0.7491
    negate:
    - 7
    - 11
    - 13
    - 15
    - 17
    - 19
    - 21
    swap:
    - - 9
      - 10
    - - 23
      - 24
  goal:
    reflect:
      '1': 0.7491
    negate: []
    swap: []
  action:
    reflect: {}
    negate:
    - 1
    swap: []
- observation:
    reflect:
      '0': 1.35
      '3': 1.35
    negate:
    - 6
    - 12
    - 13
    - 14
    - 18
    - 19
    - 20
    swap: []
  goal:
    reflect:
      '0': 1.35
    negate: []
    swap: []
  action:
    reflect: {}
    negate:
    - 0
    swap: []
- observation:
    reflect:
      '0': 1.04955
      '1': 1.04955
      '3': 1.04955
      '4': 1.04955
    negate:
    - 6
    - 7
    - 13
    - 14
    - 15
    - 19
    - 20
    - 21
    swap:
    - - 0
      - 1
    - - 3
      - 4
    - - 6
      - 7
    - - 11
      - 12
    - - 14
      - 15
    - - 17
      - 18
    - - 20
      - 21
  goal:
    reflect:
      '0': 1.04955
      '1': 1.04955
    negate: []
    swap:
    - - 0
      - 1
  action:
    reflect: {}
    negate:
    - 0
    - 1
    swap:
    - - 0
      - 1
translations: []
guide:
  effector:
  - 0
  - 1
  - 2
  target:
  - 3
  - 4
  - 5
  action:
  - 0
  - 1
  - 2
  reach: 0.05
  radius: 0.03
  share: 0.4
dataset: null
demos: null
demo_share: 0.125
demo_weight: 1.0
bc_alpha: 2.5
