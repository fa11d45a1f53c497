"""Table files (CSV, JSON, Parquet) read as columns of text."""
