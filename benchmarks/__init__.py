"""Measurements that the docs cite. They are not tests, and are not installed."""
