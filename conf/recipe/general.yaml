# @package _global_
# No knowledge of the task.
recipe: general
symmetry: []
translations: []
guide: null
task: {dense_scale: null, coasting: null}
