# @package _global_
# Survival from a saddle is the hard part, so the exit network gets the time.
exit: {steps: 10000}
generator: {exit_hidden: [31, 31]}
