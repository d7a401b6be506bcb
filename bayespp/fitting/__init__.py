"""`fit`, the `Fit` that it returns, and refitting without some rows."""
