"""What a user does round the nights: draft a config, try it, score a file, run the demo."""
