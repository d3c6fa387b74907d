"""The extension neural network: boxes that a person can read, and can write to start from."""
