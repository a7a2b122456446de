# @package _global_
env:
  preset: fetch_reach
  id: FetchReach-v4
  num_envs: 2
budget: {general: 3000, paper: 30_000}
warmup_steps: 200
n_cycles: 5
