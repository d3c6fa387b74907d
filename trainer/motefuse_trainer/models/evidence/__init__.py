"""Evidence tables: each node turns its features into log-odds of an event, and the head adds them up."""
