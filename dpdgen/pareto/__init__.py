"""The Pareto search over model families."""
