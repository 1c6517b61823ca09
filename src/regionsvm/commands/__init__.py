"""What the command line does. Each command imports only what it needs."""
