"""Labelled rows and a recipe to a model and its draws. Each kind of model is a package here."""

from bayespp.inference.cache import ensure_writable_cache

ensure_writable_cache()  # before any module here imports PyMC
