"""Offline evaluation on labelled logs: of published versions (`evaluate`), and of replayed nights (`backtest`)."""
