# @package _global_
# No knowledge of the task.
recipe: general
symmetry: []
translations: []
guide: null
task: {sparse_at: null, dense_scale: null, coasting: null}
