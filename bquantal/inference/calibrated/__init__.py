"""Limits from a likelihood ratio whose cutoffs were found by simulating a design. Traceable."""
