"""Models that their users wrote in PyMC or Bambi, behind the interface of the built-in ones."""
