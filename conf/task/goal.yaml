# @package _global_
task:
  name: goal
