"""The hand-over to Storm. No other package imports stormpy."""
