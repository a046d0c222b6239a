# @package _global_
# The smallest networks that meet this case's tolerances: their size is the surrogate's speed.
learn: {bin_growth: 0.7}
exit: {hidden: [31, 31]}
generator: {hidden: [39, 39, 39], step_hidden: [31, 31, 31], exit_hidden: [31, 31], steps: 5000}
