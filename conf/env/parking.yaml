# @package _global_
env:
  preset: parking
  id: highway_env:parking-v0
  # The environment allows 500 steps, which a car that is stuck would spend standing still.
  max_path_length: 60
# On the dense reward, the car stops at the right place with the wrong heading. -0.12 is the
# environment's own threshold of success.
task: {sparse_at: -0.12}
budget: {general: 100_000}
n_cycles: 40
n_batches: 100
n_step: 3
gamma: 0.98
agent: {action_penalty: 0.1}
