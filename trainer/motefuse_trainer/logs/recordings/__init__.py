"""Reading a head's recordings as logs."""
