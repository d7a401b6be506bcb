"""The saved file, which docs/saving.md describes."""
