"""Draws views as lines of text, and prints them."""
