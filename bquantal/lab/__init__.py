"""Live tests and data files."""
