"""The fast exact samplers: a regression's posterior over plain arrays, held to its PyMC model."""
