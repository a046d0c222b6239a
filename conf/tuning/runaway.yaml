# @package _global_
# The smallest networks that meet this case's tolerances: their size is the surrogate's speed.
learn: {bin_growth: 0.7}
exit: {hidden: [23, 23]}
generator: {hidden: [23, 23], step_hidden: [15, 15], exit_hidden: [15, 15], branches: 4}
