"""The Gymnasium environments and the compiled batch behind them."""
