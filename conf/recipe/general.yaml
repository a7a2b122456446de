# @package _global_
# No knowledge of the task.
recipe: general
symmetry: []
guide: null
task: {dense_scale: null, coasting: null}
