"""A strategy at work on a fit and whole tables: tuning, batches, reasons and Dask."""
