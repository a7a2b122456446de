# @package _global_
# What the Fetch tasks with an object have in common. The observation holds the gripper's position
# (0-2), the object's (3-5), their difference (6-8), the fingers (9-10), the object's Euler angles
# (11-13), its linear and angular velocity (14-19), the gripper's (20-22) and the fingers' (23-24).
n_batches: 100
symmetry:
  # Left and right of the robot.
  - observation:
      reflect: {1: 0.7491, 4: 0.7491}
      negate: [7, 11, 13, 15, 17, 19, 21]
      swap: [[9, 10], [23, 24]]
    goal: {reflect: {1: 0.7491}}
    action: {negate: [1]}
  # Nearer and farther. Only approximate: the arm and the table are not symmetric this way, but the
  # gripper follows its commands closely and the object seldom reaches an edge.
  - observation:
      reflect: {0: 1.35, 3: 1.35}
      negate: [6, 12, 13, 14, 18, 19, 20]
    goal: {reflect: {0: 1.35}}
    action: {negate: [0]}
guide:
  effector: [0, 1, 2]
  target: [3, 4, 5]
  action: [0, 1, 2]
  reach: 0.05
  radius: 0.03
  share: 0.4
