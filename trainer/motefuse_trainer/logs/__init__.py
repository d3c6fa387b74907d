"""Reading sensor logs from files, dataframes and a head's recordings. Start at `reading.read_logs`."""
