"""Labelled rows and a recipe to a model and its draws. Each kind of model is a package here."""
