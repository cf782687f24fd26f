"""Fitting any network to any objective: derivatives, optimisers, growing and pruning."""
