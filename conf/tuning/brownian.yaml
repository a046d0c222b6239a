# @package _global_
# One coordinate needs only small generators.
generator: {hidden: [31, 31]}
