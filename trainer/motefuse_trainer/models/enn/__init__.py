"""The extension neural network: each class is a few boxes, which a user can read or write by hand."""
