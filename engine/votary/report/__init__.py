"""Charts, HTML reports and the figures in them."""
