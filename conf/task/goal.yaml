# @package _global_
task:
  name: goal
  # Knowledge of a task, which presets declare and only recipe=fast uses.
  sparse_at: null
  dense_scale: null
  coasting: null
