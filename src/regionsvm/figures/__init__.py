"""Tables, masks and plots."""
