# @package _global_
# The values of config.yaml as they stand: accurate and fast.
