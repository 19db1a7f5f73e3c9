"""One self-contained page for each night."""
