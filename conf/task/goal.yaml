# @package _global_
task:
  name: goal
  sparse_at: null
