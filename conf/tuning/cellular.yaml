# @package _global_
# The flow winds a start into a spiral, which takes more training than most cases.
exit: {hidden: [39, 39, 39], steps: 16000}
generator: {hidden: [47, 47, 47], exit_hidden: [23, 15], branches: 8, steps: 10000}
