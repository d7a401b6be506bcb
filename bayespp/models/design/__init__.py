"""A formula to terms to a matrix. Whatever is learned from the training rows is a record."""
