"""The pages that show results beside the images behind them."""
