"""A model to draws from its posterior, and ArviZ's verdict on them."""
