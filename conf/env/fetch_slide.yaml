# @package _global_
env:
  preset: fetch_slide
  id: FetchSlide-v4
budget: {general: 400_000}
n_cycles: 100
n_test_rollouts: 50
noise_eps: 0.15
random_eps: 0.05
goal_noise: 0.3
agent:
  action_penalty: 0.1
task:
  coasting: {effector: [0, 1, 2], target: [3, 4, 5], radius: 0.07, still: 5.0e-4}
# Left and right of the robot. _fetch_object.yaml explains the entries.
symmetry:
  - observation:
      reflect: {1: 0.7491, 4: 0.7491}
      negate: [7, 11, 13, 15, 17, 19, 21]
      swap: [[9, 10], [23, 24]]
    goal: {reflect: {1: 0.7491}}
    action: {negate: [1]}
guide:
  effector: [0, 1, 2]
  target: [3, 4, 5]
  action: [0, 1, 2]
  reach: 0.05
  radius: 0.03
  share: 0.4
