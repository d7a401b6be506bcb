"""Reading and writing CSV, xlsx and Parquet files."""
