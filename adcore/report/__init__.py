"""Self-contained HTML pages: each run's report, and the templates and plots of the others."""
