# @package _global_
# The flow winds a start into a spiral, which takes more training than most cases.
exit: {steps: 16000}
generator: {hidden: [47, 47, 47], branches: 10, steps: 10000}
