"""Models of the amplifier itself, made from a capture."""
