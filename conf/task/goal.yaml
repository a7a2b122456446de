# @package _global_
task:
  name: goal
  sparse_at: null
  # Knowledge of a task, which presets declare and only recipe=fast uses.
  dense_scale: null
  coasting: null
