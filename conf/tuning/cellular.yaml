# @package _global_
# The flow winds a start into a spiral, which takes more training than most cases.
exit: {steps: 10000}
