"""The graphs of a format 1 file, which stored only the network and its word lengths.

This is the wiring and the lowering of dpdgen 0.1, frozen. Deployed cores hold the ids of these graphs, so no
constant, name or order of nodes may change here. `dpdgen/fixed` explains the arithmetic.
"""
