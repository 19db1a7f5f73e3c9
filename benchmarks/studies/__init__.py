"""The findings of the two papers, tried again."""
