# @package _global_
defaults:
  - override /task: language
env:
  preset: lanro_reach
  id: her.envs.lanro:PandaNLReach2HI-v0
budget: {fast: 40_000, general: 400_000}
n_batches: 50
gamma: 0.9
min_std: 0.05
agent: {action_penalty: 0.05}
task: {encoder: bag}
# The observation holds the robot (0-18, its hand's position first), then two objects of 32 entries
# each, positions first. Their order means nothing.
symmetry:
  - action: {}
    observation:
      swap: [
        [19, 51], [20, 52], [21, 53], [22, 54], [23, 55], [24, 56], [25, 57], [26, 58],
        [27, 59], [28, 60], [29, 61], [30, 62], [31, 63], [32, 64], [33, 65], [34, 66],
        [35, 67], [36, 68], [37, 69], [38, 70], [39, 71], [40, 72], [41, 73], [42, 74],
        [43, 75], [44, 76], [45, 77], [46, 78], [47, 79], [48, 80], [49, 81], [50, 82]
      ]
# Random actions seldom touch anything. The guide heads for the first object, whatever was asked.
guide:
  effector: [0, 1, 2]
  target: [19, 20, 21]
  action: [0, 1, 2]
  reach: 0.04
  radius: 0.0
  share: 0.3
