"""What every model's fit shares: features, safety checks, goals and the message budget."""
