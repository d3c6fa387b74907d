"""Writing what a secure site needs: certificates, users, and the broker's and the head's configuration."""
