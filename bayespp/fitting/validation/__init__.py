"""Predicting labelled rows by fits that have not seen them, their near-copies or later rows."""
