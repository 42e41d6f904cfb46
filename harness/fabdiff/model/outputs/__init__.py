"""Reading the figures that a user's program prints. reader.py is the way in."""
