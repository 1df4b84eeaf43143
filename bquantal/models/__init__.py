"""What a curve is: links, a user's functions, their asymptotes and their priors."""
