"""The public calls that analyse data, and their results."""
