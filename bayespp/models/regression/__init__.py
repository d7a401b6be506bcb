"""Models of a target given the columns: a design, a family and priors."""
