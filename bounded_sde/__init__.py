"""Fast generative surrogates of stochastic processes in bounded domains."""
