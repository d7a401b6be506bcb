"""Any PyMC distribution as a predictive, for users' own models and families. It imports PyMC."""
