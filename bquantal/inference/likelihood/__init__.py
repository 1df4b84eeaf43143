"""Maximum likelihood and its intervals."""
