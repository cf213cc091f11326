"""Work on files and recorded logs: deciding, the backtest, replay and what-if."""
