"""From raw values to hashes: the code that the trainer and the scorer share."""
