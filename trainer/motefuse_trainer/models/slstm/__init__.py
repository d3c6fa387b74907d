"""The sparse LSTM: trained with its gates and rounding in the loop, and run in integers."""
