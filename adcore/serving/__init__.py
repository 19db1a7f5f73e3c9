"""What bidders import."""
