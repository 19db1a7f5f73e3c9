"""Feature selection: choosing the model's factors and conjunctions (feature crosses), and its recency discount."""
