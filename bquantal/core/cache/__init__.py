"""What is kept between processes: compiled programs, and results that are slow to compute."""
