"""Live tests and their journals."""
